#include "compute/engine/cuda/gpu_matrix.h"

#include "base/arithmetic.h"
#include "base/os/mapped_file.h"
#include "base/units.h"
#include "compute/engine/cuda/row_packer.h"
#include "compute/threads/thread_pool.h"

namespace dyno::cuda {
namespace {

// The host holds this much of a matrix at a time.
constexpr int64_t kUploadBytes = 32 * kMebibyte;
constexpr int kMaxPackingThreads = 16;

std::unique_ptr<GpuMatrix> upload_lora_matrix(Queue& queue, const std::vector<float>& values,
                                              int64_t columns, int64_t rows, int64_t experts) {
  return upload_matrix(queue,
                       {.name = "an adapter",
                        .shape = {columns, rows, experts, 1},
                        .memory = reinterpret_cast<const uint8_t*>(values.data())},
                       nullptr, 1);
}

const uint8_t* upload_rows(Queue& queue, const Tensor& tensor, const RowPacker& packer,
                           int threads) {
  const int64_t rows = tensor.shape[1] * tensor.shape[2];
  const int64_t row_bytes = packer.layout().bytes;
  // A warp may read past the last row. It discards those results, so the padding need not be
  // written.
  auto* data = queue.memory().take<uint8_t>(
      (rows + round_up<int64_t>(tensor.shape[1], kWarpRows) - tensor.shape[1]) * row_bytes);
  const uint8_t* stored =
      tensor.offset + (tensor.file == nullptr
                           ? tensor.memory
                           : reinterpret_cast<const uint8_t*>(tensor.file->bytes().data()));
  const int64_t batch = std::min(rows, divide_up(kUploadBytes, row_bytes));
  std::vector<uint8_t> packed(static_cast<size_t>(batch * row_bytes));
  ThreadPool pool(std::ssize(packed) < kMebibyte ? 1 : std::min(threads, kMaxPackingThreads), {});
  for (int64_t first = 0; first < rows; first += batch) {
    const int64_t count = std::min(batch, rows - first);
    pool.for_each(count, [&](int64_t row, int /*thread*/) {
      packer.pack(stored + (first + row) * packer.stored_row_bytes(), &packed[row * row_bytes]);
    });
    queue.write(packed.data(), data + first * row_bytes, count * row_bytes);
    if (tensor.file != nullptr) tensor.file->release();
  }
  return data;
}

}  // namespace

std::unique_ptr<GpuMatrix> upload_matrix(Queue& queue, const Tensor& tensor,
                                         const LowRankUpdate* update, int threads) {
  const RowPacker packer(tensor);
  const auto [columns, rows, experts, unused] = tensor.shape;
  auto matrix =
      std::make_unique<GpuMatrix>(GpuMatrix{{static_cast<int>(rows), static_cast<int>(columns)},
                                            packer.encoding(),
                                            packer.layout(),
                                            upload_rows(queue, tensor, packer, threads)});
  if (update == nullptr) return matrix;
  std::vector<float> scaled = update->lora_b;
  for (float& value : scaled) value *= update->scale;
  matrix->lora_a = upload_lora_matrix(queue, update->lora_a, columns, update->rank, experts);
  matrix->lora_b = upload_lora_matrix(queue, scaled, update->rank, rows, experts);
  return matrix;
}

}  // namespace dyno::cuda
