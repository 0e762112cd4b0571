#include "compute/ops/packed_matrix.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/os/mapped_file.h"
#include "base/units.h"

namespace dyno::cpu {
namespace {

// About this much of the model file is resident at a time during packing.
constexpr int64_t kResidentFileBytes = 32 * kMebibyte;

int64_t expert_stride(const Tensor& tensor) {
  return tensor.expert_stride != 0 ? tensor.expert_stride
                                   : stored_bytes(tensor.type, tensor.shape[0] * tensor.shape[1]);
}

}  // namespace

PackedMatrix::PackedMatrix(const Tensor& tensor, const KernelSet& kernel_set,
                           WeightLayout weight_layout)
    : Matrix{static_cast<int>(tensor.shape[1]), static_cast<int>(tensor.shape[0])},
      layout(weight_layout),
      kernels(kernel_set.matrix(tensor.type, layout)),
      experts(tensor.shape[2]),
      tiles(divide_up(rows, kTileRows)) {
  if (kernels == nullptr) {
    throw Unavailable("our engine has no kernel for {} weights, which {} has",
                      type_name(tensor.type), tensor.name);
  }
  tile_bytes = kernels->tile_bytes(columns);
  expert_bytes = layout == WeightLayout::kInPlace ? expert_stride(tensor) : tiles * tile_bytes;
}

void PackedMatrix::pack(const Tensor& tensor, uint8_t* memory, ThreadPool& pool) {
  const int64_t row_bytes = stored_bytes(tensor.type, columns);
  const auto first_row = [&](int64_t tile) { return static_cast<int>(tile % tiles) * kTileRows; };
  const auto offset_of = [&](int64_t tile) {
    return tensor.offset + tile / tiles * expert_stride(tensor) + first_row(tile) * row_bytes;
  };
  const auto* file = tensor.file == nullptr
                         ? tensor.memory
                         : reinterpret_cast<const uint8_t*>(tensor.file->bytes().data());
  if (layout == WeightLayout::kInPlace) {
    data = file + tensor.offset;
    return;
  }
  data = memory;
  // Each thread packs one contiguous share of the tiles, as a matmul of this matrix alone would
  // divide them. First-touch placement then spreads the pages over the threads' NUMA nodes.
  const int64_t threads = pool.size();
  const int64_t all = experts * tiles;
  const int64_t share = divide_up(all, threads);
  const int64_t batch = divide_up(kResidentFileBytes, tile_bytes * threads);
  for (int64_t first = 0; first < share; first += batch) {
    const int64_t count = std::min(batch, share - first);
    pool.for_each(count * threads, [&](int64_t task, int /*thread*/) {
      const int64_t owner = task / count;
      const int64_t tile = all * owner / threads + first + task % count;
      if (tile >= all * (owner + 1) / threads) return;
      kernels->pack_tile(file + offset_of(tile), std::min(kTileRows, rows - first_row(tile)),
                         columns, memory + tile * tile_bytes);
    });
    // The whole file is released, because a page fault also maps nearby pages of other tensors.
    if (tensor.file != nullptr) tensor.file->release();
  }
}

void PackedMatrix::pack_update(const LowRankUpdate& update, float* memory) {
  rank = update.rank;
  lora_a = memory;
  float* tiled = std::copy(update.lora_a.begin(), update.lora_a.end(), memory);
  lora_b = tiled;
  const float* source = update.lora_b.data();
  for (int64_t expert = 0; expert < experts; ++expert) {
    for (int row = 0; row < rows; ++row) {
      float* target =
          tiled + (expert * tiles + row / kTileRows) * rank * kTileRows + row % kTileRows;
      for (int index = 0; index < rank; ++index) {
        target[index * kTileRows] = update.scale * *source++;
      }
    }
  }
}

}  // namespace dyno::cpu
