#pragma once

#include <type_traits>

#include "compute/kernels/cache_kernels.h"
#include "compute/kernels/cpu/attention_block.h"
#include "compute/kernels/cpu/online_softmax.h"
#include "compute/kernels/cpu/quantized_cache.h"
#include "compute/kernels/cpu/strided_attention.h"

// Flash attention over the engine's paged KV cache. A row is one query head of one token. All the
// rows of a task share a KV head, so each block of the cache is read once for all of them.
namespace dyno::simd {

template <class Isa, class Cache>
class Attention {
  using Floats = typename Isa::Floats;
  using Softmax = OnlineSoftmax<Isa>;
  using Converted = ConvertedBlock<Isa>;

  static constexpr int kLanes = Isa::kLanes;
  static constexpr bool kGathersHalves =
      std::is_same_v<Cache, FloatCache<Isa, TensorType::kF16>> && requires {
    Isa::gather_halves;
  };
  static constexpr int kBandFloats = kBandRows * kPositions;

  // Scratch memory holds arrays of floats, each of which starts on a cache line.
  static int64_t scratch_bytes(int rows, int head_size) {
    const int width = padded_head(head_size);
    return 4 * (int64_t{2} * width * rows + Softmax::floats(rows, width) + 2 * kBandFloats +
                Converted::floats({head_size, width, rows}));
  }

  explicit Attention(const AttentionTask& task)
      : task_(task),
        rows_(task.tokens * task.heads),
        width_(padded_head(task.head_size)),
        queries_(reinterpret_cast<float*>(task.scratch)),
        softmax_(queries_ + rows_ * width_, rows_, width_),
        scores_(queries_ + rows_ * width_ + Softmax::floats(rows_, width_)),
        converted_(scores_ + 2 * kBandFloats, {task.head_size, width_, rows_}, queries_) {}

  static void attend(const AttentionTask& task) {
    Attention attention(task);
    attention.start();
    const int end = smaller(task.end, task.first_position + task.tokens);
    const int oldest = task.window == 0 ? 0 : task.first_position + 1 - task.window;
    for (int first = larger(task.begin, oldest / kPositions * kPositions); first < end;
         first += kPositions) {
      attention.add_block(first, smaller(kPositions, end - first));
    }
    attention.finish();
  }

  // The queries quantized to 8 bits come last in the scratch memory, and take less room than
  // floats.
  auto* quantized_query(int row) const {
    float* first = scores_ + 2 * kBandFloats + Converted::floats({task_.head_size, width_, rows_});
    return reinterpret_cast<typename Cache::Keys::Query*>(first) +
           row * (width_ / kScaledDimensions);
  }

  int64_t offset_of(int row, int64_t stride) const {
    return row / task_.heads * stride + int64_t{row % task_.heads} * task_.head_size;
  }

  void start() {
    for (int row = 0; row < rows_; ++row) {
      if (task_.sinks != nullptr) softmax_.add_sink(row, task_.sinks[row % task_.heads]);
      const float* query = task_.queries + offset_of(row, task_.query_stride);
      for (int first = 0; first < task_.head_size; first += kLanes) {
        store(queries_ + row * width_ + first,
              load_some<Isa>(query + first, task_.head_size - first) * (task_.scale * kLog2OfE));
      }
    }
    if constexpr (Cache::kIsQuantized) {
      Cache::Keys::Query::prepare(queries_, rows_ * width_,
                                  reinterpret_cast<uint8_t*>(quantized_query(0)));
    }
  }

  void finish() {
    for (int row = 0; row < rows_; ++row) {
      softmax_.finish(row, task_.outputs + offset_of(row, task_.output_stride), task_.head_size,
                      task_.log2_sums == nullptr ? nullptr : task_.log2_sums + row);
    }
  }

  void add_block(int first_position, int positions) {
    const int size = task_.head_size;
    const int number = first_position / kPositions;
    const uint8_t* block = task_.cache + (task_.pages == nullptr ? number : task_.pages[number]) *
                                             Cache::block_bytes(size);
    const auto keys = Cache::keys(block, size);
    const auto values = Cache::values(block, size);
    if (rows_ <= kMaxStreamedRows) return add_rows(keys, values, first_position, positions);
    if constexpr (Cache::kIsQuantized) {
      converted_.set_values([&](float* target) { values.expand(target); }, positions);
      add_rows(keys, converted_, first_position, positions);
    } else if constexpr (kGathersHalves) {
      converted_.set_keys(keys, positions);
      add_rows(converted_, values, first_position, positions);
    } else {
      converted_.set_keys(keys, positions);
      converted_.set_values(values, positions);
      add_rows(converted_, converted_, first_position, positions);
    }
  }

  template <class Keys, class Values>
  void add_rows(Keys& keys, Values& values, int first_position, int positions) {
    // Tokens before the block see none of it, nor do those whose window has passed it.
    int row = larger(0, first_position - task_.first_position) * task_.heads;
    // This many of the block's positions are too old for the first token's sliding window.
    const int behind = task_.window == 0 ? -task_.tokens
                                         : task_.first_position + 1 - task_.window - first_position;
    const int end_row = smaller(task_.tokens, positions - behind) * task_.heads;
    while (row < end_row) {
      const int count = smaller(kBandRows, end_row - row);
      const auto visible = [&](int index) {
        return smaller(positions, task_.first_position + index / task_.heads + 1 - first_position);
      };
      const int seen = visible(row + count - 1);
      score(row, count, keys, seen);
      const auto hidden = [&](int index) { return behind + index / task_.heads; };
      const bool all_seen = visible(row) == kPositions && hidden(row + count - 1) <= 0;
      for (int index = 0; index < count; ++index) {
        weigh(row + index, scores_ + index * kPositions, all_seen ? 0 : hidden(row + index),
              all_seen ? kPositions : visible(row + index));
      }
      gather(count, values, seen, softmax_.outputs(row));
      row += count;
    }
  }

  void score(int first_row, int rows, Converted& keys, int positions) {
    keys.score(first_row, rows, positions, scores_);
  }

  template <class Keys>
  void score(int first_row, int rows, const Keys& keys, int positions) {
    if constexpr (Cache::kIsQuantized) {
      keys.score(quantized_query(first_row), rows, positions, scores_);
    } else {
      multiply_panels<Isa, false>({queries_ + first_row * width_, width_, rows, task_.head_size,
                                   round_up(positions, kPanelColumns<Isa>), scores_, kPositions},
                                  keys);
    }
  }

  void gather(int rows, Converted& values, int positions, float* outputs) {
    values.gather(scores_, rows, positions, outputs);
  }

  template <class Values>
  void gather(int rows, const Values& values, int positions, float* outputs) {
    if constexpr (Cache::kIsQuantized) {
      values.gather(scores_, rows, positions, scores_ + kBandFloats, outputs);
    } else if constexpr (kGathersHalves) {
      static_assert(kPositions == 64 && kPanelColumns<Isa> == 16);
      Isa::gather_halves(scores_, rows, positions, values.data, width_, outputs);
    } else {
      multiply_panels<Isa, true>({scores_, kPositions, rows, positions, width_, outputs, width_},
                                 values);
    }
  }

  // The row attends to the block's positions [begin, end).
  DYNO_INLINE void weigh(int row, float* scores, int begin, int end) {
    softmax_.weigh(row, scores, [&](Floats vector, int position) {
      if (begin <= 0 && end >= kPositions) return vector;
      const auto places = lane_numbers<Isa>() + position;
      return ((places >= begin) & (places < end)) ? vector : splat<Floats>(Softmax::kNothing);
    });
  }

  const AttentionTask& task_;
  const int rows_;
  const int width_;
  // The queries are [row][width], scaled by log2(e) so that the softmax can use exp2.
  float* const queries_;
  Softmax softmax_;
  float* const scores_;  // This is [kBandRows][kPositions], followed by room for a scaled copy.
  Converted converted_;

 public:
  static constexpr AttentionKernels kKernels{Cache::block_bytes, Cache::store_position,
                                             scratch_bytes, attend};
};

template <class Isa, TensorType Type, class Cache>
inline constexpr const AttentionKernels* kCacheKernels =
    &CacheKernels<Type, Attention<Isa, Cache>::kKernels, StridedAttention<Isa>::kKernels>::kKernels;

template <class Isa>
const AttentionKernels* find_attention(TensorType type) {
  using enum TensorType;
  if (type == kF16) return kCacheKernels<Isa, kF16, FloatCache<Isa, kF16>>;
  if (type == kBF16) return kCacheKernels<Isa, kBF16, FloatCache<Isa, kBF16>>;
  if (type == kQ8_0) return kCacheKernels<Isa, kQ8_0, QuantizedCache<Isa, 8>>;
  return type == kQ4_0 ? kCacheKernels<Isa, kQ4_0, QuantizedCache<Isa, 4>> : nullptr;
}

}  // namespace dyno::simd
