#pragma once

#include <span>
#include <vector>

#include "model/quant/block_layout.h"

namespace dyno::cuda {

// The codebook of an IQ1, IQ2 or IQ3 type. The formats' unpackers give a code for each weight, and
// this finds the index again, so that the weights stay as small on the GPU as in their file.
class Codebook {
 public:
  // Returns null for a type that has no codebook.
  static const Codebook* of(const BlockLayout& block);

  // Each entry has 4 or 8 weights.
  int entry_weights() const { return entry_weights_; }
  // The entries are in the form of RowLayout::codebook.
  std::span<const uint32_t> entries() const { return entries_; }
  uint32_t index_of(const uint8_t* codes) const;
  // Returns a code's sign, or in IQ1 its shift.
  uint32_t sign_of(uint8_t code) const { return code >> sign_bit_ & 1; }

  Codebook(const BlockLayout& block, std::span<const uint32_t> grid);

 private:
  int entry_weights_;
  int sign_bit_;
  int rank_bit_;  // The rank of a code's magnitude starts at this bit.
  std::vector<uint32_t> entries_;
  std::vector<uint16_t> index_by_ranks_;
};

}  // namespace dyno::cuda
