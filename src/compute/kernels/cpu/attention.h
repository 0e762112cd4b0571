#pragma once

#include "compute/kernels/cpu/attention_tiles.h"
#include "compute/kernels/cpu/online_softmax.h"

// Flash attention over the engine's paged KV cache. A row is one query head of one token. All the
// rows of a task share a KV head, so each block of the cache is read once for all of them.
namespace dyno::simd {

template <class Isa, class Cache>
class Attention {
  using Floats = typename Isa::Floats;
  using Softmax = OnlineSoftmax<Isa>;
  using Expanded = FloatRows<Isa, TensorType::kF32>;

  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kRows = Isa::kAttentionTileRows;
  static constexpr int kVectors = Isa::kAttentionTileVectors;

  static constexpr int kGroupVectors =
      kVectors * kLanes > kScaledDimensions ? kScaledDimensions / kLanes : kVectors;

  // Scratch memory holds arrays of floats, each of which starts on a cache line.
  static int64_t scratch_bytes(int rows, int head_size) {
    const int64_t width = padded_head(head_size);
    return (Softmax::floats(rows, width) + 2 * width * rows + 2 * (kRows + width) * kPositions) * 4;
  }

  explicit Attention(const AttentionTask& task)
      : task_(task),
        rows_(task.tokens * task.heads),
        width_(padded_head(task.head_size)),
        queries_(reinterpret_cast<float*>(task.scratch)),
        softmax_(queries_ + rows_ * width_, rows_, width_),
        scores_(queries_ + rows_ * width_ + Softmax::floats(rows_, width_)),
        of_group_(scores_ + kRows * kPositions),
        expanded_(of_group_ + kRows * kPositions) {}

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
  RoundedQuery<Isa>* rounded_query(int row) const {
    return reinterpret_cast<RoundedQuery<Isa>*>(expanded_ + 2 * width_ * kPositions) +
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
      RoundedQuery<Isa>::prepare(queries_, rows_ * width_,
                                 reinterpret_cast<uint8_t*>(rounded_query(0)));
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
    if (rows_ <= 2 * kRows) return add_rows(keys, values, first_position, positions);
    // With many rows, converting the block once beats converting it in every tile.
    const Expanded wide_values = expand(values, positions, expanded_ + width_ * kPositions);
    if constexpr (Cache::kIsQuantized) {
      add_rows(keys, wide_values, first_position, positions);
    } else {
      add_rows(expand(keys, size, expanded_), wide_values, first_position, positions);
    }
  }

  template <class Rows>
  static Expanded expand(const Rows& source, int rows, float* target) {
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < source.width; column += kLanes) {
        prefetch_ahead<1>(source.data + (row * source.width + column) * Rows::kBytes);
        store(target + row * source.width + column, source.at(row, column));
      }
    }
    return {reinterpret_cast<const uint8_t*>(target), source.width};
  }

  template <class Keys, class Values>
  void add_rows(const Keys& keys, const Values& values, int first_position, int positions) {
    // Tokens before the block see none of it, nor do those whose window has passed it.
    int row = larger(0, first_position - task_.first_position) * task_.heads;
    // This many of the block's positions are too old for the first token's sliding window.
    const int behind = task_.window == 0 ? -task_.tokens
                                         : task_.first_position + 1 - task_.window - first_position;
    const int end_row = smaller(task_.tokens, positions - behind) * task_.heads;
    for (int tiles = divide_up(end_row - row, kRows); tiles > 0; --tiles) {
      const int count = divide_up(end_row - row, tiles);
      const auto visible = [&](int index) {
        return smaller(positions, task_.first_position + index / task_.heads + 1 - first_position);
      };
      const int seen = visible(row + count - 1);
      score(row, count, keys, round_up(seen, kVectors * kLanes));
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

  template <class Keys>
  void score(int first_row, int rows, const Keys& keys, int positions) {
    if constexpr (Cache::kIsQuantized) {
      with_constant<kRows>(rows, [&]<int Rows>(Constant<Rows>) {
        for (int position = 0; position < positions; position += kScoredVectors * kLanes) {
          score_tile<Isa, Rows>(rounded_query(first_row), width_ / kScaledDimensions, keys,
                                position, scores_);
        }
      });
    } else {
      multiply_rows<Isa, false>(queries_ + first_row * width_, width_, rows, keys, task_.head_size,
                                positions, scores_, kPositions);
    }
  }

  template <class Values>
  void gather(int rows, const Values& values, int positions, float* outputs) {
    multiply_rows<Isa, true>(scores_, kPositions, rows, values, positions, width_, outputs, width_);
  }

  // The Q8_0 scales are folded into the softmax weights, which takes fewer multiplications than
  // scaling the values.
  void gather(int rows, const QuantizedValues<Isa>& values, int positions, float* outputs) {
    for (int group = 0; group < width_ / kScaledDimensions; ++group) {
      prefetch_ahead<2 * kPositions>(values.scales + group * 2 * kPositions, kCachePrefetchBytes);
      for (int position = 0; position < kPositions; position += kLanes) {
        const Floats scales = values.scales_from(group, position);
        for (int index = position; index < rows * kPositions; index += kPositions) {
          store(of_group_ + index, load<Floats>(scores_ + index) * scales);
        }
      }
      multiply_rows<Isa, true, kGroupVectors>(of_group_, kPositions, rows, values.codes(group),
                                              positions, kScaledDimensions,
                                              outputs + group * kScaledDimensions, width_);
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
  float* const scores_;    // [kRows][kPositions]
  float* const of_group_;  // This holds `scores_` times the scales of one Q8_0 group.
  float* const expanded_;  // This holds one block's keys and values as floats.

 public:
  static constexpr AttentionKernels kKernels{Cache::block_bytes, Cache::store_position,
                                             scratch_bytes, attend};
};

template <class Isa>
const AttentionKernels* find_attention(TensorType type) {
  using enum TensorType;
  if (type == kF16) return &Attention<Isa, FloatCache<Isa, kF16>>::kKernels;
  if (type == kBF16) return &Attention<Isa, FloatCache<Isa, kBF16>>::kKernels;
  return type == kQ8_0 ? &Attention<Isa, QuantizedCache<Isa>>::kKernels : nullptr;
}

}  // namespace dyno::simd
