#pragma once

#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "compute/ops/operands.h"
#include "compute/ops/workers.h"
#include "model/gguf/lora_adapter.h"

namespace dyno::cpu {

// A weight matrix, or one for each expert, as tiles of kTileRows rows for the kernels. The tiles
// are repacked, or are the tensor's own rows in place.
struct PackedMatrix : Matrix {
  // Computes the layout of `tensor` for these kernels. pack() then fills in the data.
  PackedMatrix(const Tensor& tensor, const KernelSet& kernel_set,
               WeightLayout weight_layout = WeightLayout::kRepacked);

  // Returns the memory that pack() needs, which is none in place.
  int64_t bytes() const { return layout == WeightLayout::kInPlace ? 0 : experts * expert_bytes; }

  // Each NUMA node holds and multiplies a range of every expert's tiles. The nodes then have equal
  // work, whichever experts are chosen.
  std::pair<int, int> tiles_on(int node, int64_t expert, const ThreadLayout& threads) const {
    return {static_cast<int>(threads.first_of_node(tiles, node, expert)),
            static_cast<int>(threads.first_of_node(tiles, node + 1, expert))};
  }
  int64_t bytes_on(int node, const ThreadLayout& threads) const;

  // Returns an expert's packed weights from `row` on, which must be a multiple of kTileRows.
  const uint8_t* from(int expert, int row, int node = 0) const {
    if (holdings.empty()) return data + expert * expert_bytes + row / kTileRows * tile_bytes;
    const Holding& held = holdings[node * experts + expert];
    return held.data + (row / kTileRows - held.first_tile) * tile_bytes;
  }

  // Takes memory for each of the pool's nodes, which only that node's threads touch. Releases the
  // file's pages as it goes, so that the two copies are never both resident. In place it only
  // points to the tensor's data, which must then outlive the matrix.
  void pack(const Tensor& tensor, std::span<uint8_t* const> memory, ThreadPool& pool);

  int64_t update_bytes(int update_rank) const {
    return experts * update_rank * (columns + tiles * kTileRows) * int64_t{sizeof(float)};
  }
  // Stores a LoRA update in `memory`, which must hold update_bytes() of zeros.
  void pack_update(const LowRankUpdate& update, float* memory);

  const float* lora_a_of(int expert) const { return lora_a + int64_t{expert} * rank * columns; }
  const float* lora_b_from(int expert, int row) const {
    return lora_b + (expert * tiles * kTileRows + row) * rank;
  }

  // LoRA needs unquantized activations. A matrix with an update finds them at this offset in each
  // token's prepared row.
  int64_t float_input_offset() const {
    return round_up<int64_t>(kernels->input_bytes(columns), 64);
  }

  WeightLayout layout;
  const MatrixKernels* kernels;
  int64_t experts;
  int64_t tiles;  // This counts the tiles of one expert.
  int64_t tile_bytes = 0;
  int64_t expert_bytes = 0;
  const uint8_t* data = nullptr;

  // The tiles of one expert on one node.
  struct Holding {
    uint8_t* data;
    int first_tile;
  };
  std::vector<Holding> holdings;  // [node][expert]. It is empty if all the tiles follow `data`.

  // The LoRA rank is 0 if there is no update. LowRankKernels gives the layout of A and B.
  int rank = 0;
  const float* lora_a = nullptr;
  const float* lora_b = nullptr;
};

// The cast is safe because the CPU device only receives matrices that it uploaded.
inline const PackedMatrix& packed(const Matrix* matrix) {
  return *static_cast<const PackedMatrix*>(matrix);
}

}  // namespace dyno::cpu
