#include "compute/engine/cuda/codebook.h"

#include <map>
#include <mutex>

#include "model/quant/codebook_grids.h"

namespace dyno::cuda {
namespace {

// The ranks of an entry's weights fill a key of this many bits.
constexpr int kRankKeyBits = 16;

std::span<const uint32_t> grid_of(TensorType type) {
  using enum TensorType;
  if (type == kIQ1_S || type == kIQ1_M) return block::kIq1Grid.entries;
  if (type == kIQ2_XXS) return block::kIq2XxsGrid.entries;
  if (type == kIQ2_XS) return block::kIq2XsGrid.entries;
  if (type == kIQ2_S) return block::kIq2SGrid.entries;
  if (type == kIQ3_XXS) return block::kIq3XxsGrid.entries;
  if (type == kIQ3_S) return block::kIq3SGrid.entries;
  return {};
}

}  // namespace

const Codebook* Codebook::of(const BlockLayout& block) {
  static std::mutex mutex;
  static std::map<TensorType, Codebook> made;
  const std::span<const uint32_t> grid = grid_of(block.type);
  if (grid.empty()) return nullptr;
  const std::lock_guard lock(mutex);
  return &made.try_emplace(block.type, block, grid).first->second;
}

Codebook::Codebook(const BlockLayout& block, std::span<const uint32_t> grid)
    : entry_weights_(block.code_bits == 4 ? 4 : 8),
      sign_bit_(block.levels == Levels::kLinear ? 1 : 0),
      rank_bit_(block.levels == Levels::kLinear ? block.code_shift : 1),
      index_by_ranks_(1 << kRankKeyBits) {
  for (const uint32_t stored : grid) {
    uint32_t entry = 0;
    uint32_t key = 0;
    for (int weight = 0; weight < entry_weights_; ++weight) {
      // codebook_grids.h gives the places of the ranks.
      const uint32_t byte = stored >> weight % 4 * 8 & 0xff;
      const uint32_t rank = byte >> (weight < 4 ? rank_bit_ : 5) & (entry_weights_ == 4 ? 7 : 3);
      key |= rank << weight * (kRankKeyBits / entry_weights_);
      entry |= entry_weights_ == 4 ? block.level(2 * rank) << 8 * weight : 2 * rank << 4 * weight;
    }
    index_by_ranks_[key] = static_cast<uint16_t>(entries_.size());
    entries_.push_back(entry);
  }
}

uint32_t Codebook::index_of(const uint8_t* codes) const {
  const int bits = kRankKeyBits / entry_weights_;
  uint32_t key = 0;
  for (int weight = 0; weight < entry_weights_; ++weight) {
    key |= codes[weight] >> rank_bit_ << weight * bits;
  }
  return index_by_ranks_[key];
}

}  // namespace dyno::cuda
