#pragma once

#include "compute/kernels/cuda/warp.h"

// What the GEMV and the tile kernel share: which slots and which matrix a block has, and how a sum
// becomes an output.
namespace dyno::cuda {

// The slots of one block, which all go to the same expert. There are at most `Capacity`.
template <int Capacity>
class BlockSlots {
 public:
  DYNO_DEVICE BlockSlots(const MatmulArguments& task, int index)
      : first_(index * Capacity), sharing_(task.routing.slots_per_input) {
    const SlotRouting& routing = task.routing;
    if constexpr (Capacity == 1) {
      if (routing.experts != nullptr) expert = routing.experts[index];
    } else if (routing.groups == nullptr) {
      count = smaller(Capacity, task.slots - first_);
    } else {
      const int shares = (routing.group_size + Capacity - 1) / Capacity;
      const SlotGroup group = routing.groups[index / shares];
      const int skipped = index % shares * Capacity;
      expert = group.expert;
      count = smaller(Capacity, group.count - skipped);
      first_ = group.first + skipped;
      sorted_ = routing.sorted_slots;
    }
  }

  DYNO_DEVICE int slot(int token) const {
    return sorted_ == nullptr ? first_ + token : sorted_[first_ + token];
  }
  DYNO_DEVICE int input_row(int token) const {
    return sharing_ == 1 ? slot(token) : slot(token) / sharing_;
  }

  int expert = 0;
  int count = 1;  // A block that is left over has no slots, and a count of 0 or less.

 private:
  int first_;
  int sharing_;
  const int* sorted_ = nullptr;
};

DYNO_DEVICE const MatmulPart& part_of_block(const MatmulArguments& task, int block) {
  int index = 0;
  DYNO_UNROLL
  for (int later = 1; later < MatmulArguments::kMaxParts; ++later) {
    index += block >= task.parts[later].first_block ? 1 : 0;
  }
  return task.parts[index];
}

// Turns the sums of one row of one expert into outputs.
class RowWriter {
 public:
  DYNO_DEVICE RowWriter(const MatmulPart& part, int expert, int row)
      : part_(part),
        row_(row),
        scale_(part.scales == nullptr ? 1 : part.scales[expert]),
        bias_(part.bias == nullptr ? 0 : part.bias[int64_t{expert} * part.rows + row]) {}

  DYNO_DEVICE void write(int slot, float sum) const {
    float* output = part_.outputs + int64_t{slot} * part_.rows + row_;
    if (part_.accumulate) {
      // No other thread adds here, but an atomic add does not wait for a read.
      atomic_add(output, scale_ * sum + bias_);
    } else {
      *output = scale_ * sum + bias_;
    }
  }

 private:
  const MatmulPart& part_;
  int row_;
  float scale_;
  float bias_;
};

}  // namespace dyno::cuda
