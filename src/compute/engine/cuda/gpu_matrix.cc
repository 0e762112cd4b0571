#include "compute/engine/cuda/gpu_matrix.h"

#include "base/arithmetic.h"
#include "base/os/mapped_file.h"
#include "base/units.h"
#include "compute/threads/thread_pool.h"
#include "model/arch/tensor_roles.h"

namespace dyno::cuda {
namespace {

// The host holds this much of a matrix at a time.
constexpr int64_t kUploadBytes = 32 * kMebibyte;
constexpr int kMaxPackingThreads = 16;
constexpr int kCodebookEntries = 2048;

}  // namespace

std::unique_ptr<GpuMatrix> MatrixUploader::upload_floats(const std::vector<float>& values,
                                                         int64_t columns, int64_t rows,
                                                         int64_t experts) {
  return upload({.name = "an adapter",
                 .shape = {columns, rows, experts, 1},
                 .memory = reinterpret_cast<const uint8_t*>(values.data())},
                nullptr);
}

const uint32_t* MatrixUploader::upload_codebook(const Codebook& codebook) {
  if (!codebooks_.contains(&codebook)) {
    const std::span<const uint32_t> entries = codebook.entries();
    // Rows of padding hold anything, and so may index as far as an index's bits reach.
    auto* data = queue_.memory().take<uint32_t>(kCodebookEntries);
    queue_.write(entries.data(), data, static_cast<int64_t>(entries.size_bytes()));
    codebooks_[&codebook] = data;
  }
  return codebooks_.at(&codebook);
}

const uint8_t* MatrixUploader::upload_rows(const Tensor& tensor, const RowPacker& packer) {
  const int64_t rows = tensor.shape[1] * tensor.shape[2];
  const int64_t row_bytes = packer.layout().bytes;
  // A warp may read past the last row. It discards those results, so the padding need not be
  // written.
  auto* data = queue_.memory().take<uint8_t>(
      (rows + round_up<int64_t>(tensor.shape[1], kWarpRows) - tensor.shape[1]) * row_bytes);
  const uint8_t* stored =
      tensor.offset + (tensor.file == nullptr
                           ? tensor.memory
                           : reinterpret_cast<const uint8_t*>(tensor.file->bytes().data()));
  const int64_t batch = std::min(rows, divide_up(kUploadBytes, row_bytes));
  std::vector<uint8_t> packed(static_cast<size_t>(batch * row_bytes));
  ThreadPool pool(std::ssize(packed) < kMebibyte ? 1 : std::min(threads_, kMaxPackingThreads), {});
  const int64_t expert_bytes = tensor.shape[1] * packer.stored_row_bytes();
  const auto offset_of = [&](int64_t row) {
    return row / tensor.shape[1] * std::max(tensor.expert_stride, expert_bytes) +
           row % tensor.shape[1] * packer.stored_row_bytes();
  };
  // With unified memory, the file's pages would compete with their own copy. The host still looks
  // tokens up in the embedding.
  const bool evicts = queue_.gpu().unified && tensor.name != weight_name(TensorRole::kEmbedding);
  for (int64_t first = 0; first < rows; first += batch) {
    const int64_t count = std::min(batch, rows - first);
    pool.for_each(count, [&](int64_t row, int /*thread*/) {
      packer.pack(stored + offset_of(first + row), &packed[row * row_bytes]);
    });
    queue_.write(packed.data(), data + first * row_bytes, count * row_bytes);
    if (tensor.file == nullptr) continue;
    tensor.file->release();
    if (evicts) {
      tensor.file->evict(
          tensor.offset + offset_of(first),
          offset_of(first + count - 1) + packer.stored_row_bytes() - offset_of(first));
    }
  }
  return data;
}

std::unique_ptr<GpuMatrix> MatrixUploader::upload(const Tensor& tensor,
                                                  const LowRankUpdate* update) {
  const RowPacker packer(tensor);
  const auto [columns, rows, experts, unused] = tensor.shape;
  auto matrix =
      std::make_unique<GpuMatrix>(GpuMatrix{{static_cast<int>(rows), static_cast<int>(columns)},
                                            packer.encoding(),
                                            packer.layout(),
                                            upload_rows(tensor, packer)});
  if (packer.codebook() != nullptr) matrix->layout.codebook = upload_codebook(*packer.codebook());
  if (update == nullptr) return matrix;
  std::vector<float> scaled = update->lora_b;
  for (float& value : scaled) value *= update->scale;
  matrix->lora_a = upload_floats(update->lora_a, columns, update->rank, experts);
  matrix->lora_b = upload_floats(scaled, update->rank, rows, experts);
  return matrix;
}

}  // namespace dyno::cuda
