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

int64_t PackedMatrix::bytes_on(int node, const ThreadLayout& threads) const {
  int64_t count = 0;
  for (int64_t expert = 0; expert < experts && layout == WeightLayout::kRepacked; ++expert) {
    const auto [first, end] = tiles_on(node, expert, threads);
    count += end - first;
  }
  return count * tile_bytes;
}

void PackedMatrix::pack(const Tensor& tensor, std::span<uint8_t* const> memory, ThreadPool& pool) {
  const auto* stored =
      tensor.offset + (tensor.file == nullptr
                           ? tensor.memory
                           : reinterpret_cast<const uint8_t*>(tensor.file->bytes().data()));
  data = layout == WeightLayout::kInPlace ? stored : memory.front();
  if (layout == WeightLayout::kInPlace) return;

  const int nodes = pool.layout().nodes();
  // Tiles are numbered by node and then by expert. This has the number of each holding's first.
  std::vector<int64_t> firsts{0};
  holdings.clear();
  for (int node = 0; node < nodes; ++node) {
    for (int64_t expert = 0; expert < experts; ++expert) {
      const auto [first, end] = tiles_on(node, expert, pool.layout());
      holdings.push_back(
          {memory[node] + (firsts.back() - firsts[node * experts]) * tile_bytes, first});
      firsts.push_back(firsts.back() + end - first);
    }
  }
  const int64_t row_bytes = stored_bytes(tensor.type, columns);
  const auto pack_tile = [&](int64_t number) {
    const int64_t index =
        std::upper_bound(firsts.begin(), firsts.end(), number) - firsts.begin() - 1;
    const int64_t place = number - firsts[index];
    const auto row = static_cast<int>(holdings[index].first_tile + place) * kTileRows;
    kernels->pack_tile(stored + index % experts * expert_stride(tensor) + row * row_bytes,
                       std::min(kTileRows, rows - row), columns,
                       holdings[index].data + place * tile_bytes);
  };
  const int64_t rounds = divide_up(bytes(), std::max(kResidentFileBytes, pool.size() * tile_bytes));
  for (int64_t round = 0; round < rounds; ++round) {
    const auto first_in = [&](int node, int64_t own_round) {
      const int64_t first = firsts[node * experts];
      return first + (firsts[(node + 1) * experts] - first) * own_round / rounds;
    };
    std::vector<int64_t> first_tasks{0};
    for (int node = 0; node < nodes; ++node) {
      first_tasks.push_back(first_tasks.back() + first_in(node, round + 1) - first_in(node, round));
    }
    pool.for_each_run_by_node(first_tasks, [&](int64_t task, int64_t end, int thread) {
      const int node = pool.layout().node_of(thread);
      for (; task < end; ++task) pack_tile(first_in(node, round) + task - first_tasks[node]);
    });
    // The whole file is released, because a page fault also maps nearby pages of other tensors.
    if (tensor.file != nullptr) tensor.file->release();
  }
  if (nodes == 1) holdings = std::vector<Holding>();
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
