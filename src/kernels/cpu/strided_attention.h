#pragma once

#include "kernels/cpu/attention_tiles.h"
#include "kernels/cpu/online_softmax.h"
#include "kernels/cpu/strided_rows.h"

namespace dyno::simd {

// Flash attention over another engine's cache. Such a cache keeps a position's heads side by side,
// so a task takes a block through all its KV heads before the next, and reads memory as one stream.
template <class Isa>
class StridedAttention {
  using Floats = typename Isa::Floats;
  using Softmax = OnlineSoftmax<Isa>;

  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kRows = Isa::kAttentionTileRows;

  // A block as floats. A product with it fetches the stored rows that are needed after it.
  struct Expanded : FloatRows<Isa, TensorType::kF32> {
    const uint8_t* upcoming;
  };

  static int64_t scratch_bytes(int rows, int key_size, int value_size) {
    return 4 * (int64_t{rows} * (key_size + kPositions) + Softmax::floats(rows, value_size) +
                int64_t{kRows + key_size + value_size} * kPositions);
  }

  explicit StridedAttention(const StridedAttentionTask& task)
      : task_(task),
        head_rows_(task.tokens * task.group),
        rows_(int64_t{task.kv_heads} * head_rows_),
        queries_(reinterpret_cast<float*>(task.scratch)),
        masks_(queries_ + rows_ * task.keys.size),
        scores_(masks_ + rows_ * kPositions),
        keys_(scores_ + kRows * kPositions),
        values_(keys_ + task.keys.size * kPositions),
        softmax_(values_ + task.values.size * kPositions, rows_, task.values.size) {}

  static void attend(const StridedAttentionTask& task) {
    StridedAttention attention(task);
    attention.start();
    for (int first = task.begin; first < task.end; first += kPositions) {
      if (attention.read_mask(first)) attention.add_block(first);
    }
    attention.finish();
  }

  // Rows are in the order [KV head][token][head of its group].
  int64_t token_of(int64_t row) const { return row % head_rows_ / task_.group; }
  int64_t head_of(int64_t row) const { return row / head_rows_ * task_.group + row % task_.group; }

  void start() {
    const float scale = task_.scale * kLog2OfE;
    for (int64_t row = 0; row < rows_; ++row) {
      if (task_.sinks != nullptr) softmax_.add_sink(row, task_.sinks[head_of(row)]);
      const float* query = task_.queries + token_of(row) * task_.query_stride +
                           head_of(row) * task_.query_head_stride;
      for (int first = 0; first < task_.keys.size; first += kLanes) {
        store(queries_ + row * task_.keys.size + first, load<Floats>(query + first) * scale);
      }
    }
  }

  void finish() const {
    const int size = task_.values.size;
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t token = token_of(row);
      const int64_t head = head_of(row);
      softmax_.finish(row, task_.outputs + token * task_.output_stride + head * size, size,
                      task_.log2_sums == nullptr
                          ? nullptr
                          : task_.log2_sums + token * task_.kv_heads * task_.group + head);
    }
  }

  // Returns whether any token sees any of the block.
  bool read_mask(int first) {
    constexpr uint16_t kHalfNothing = 0xfc00;
    const int count = smaller(kPositions, task_.end - first);
    uint16_t padded[kPositions];
    if (task_.mask == nullptr || count < kPositions) {
      for (int index = 0; index < kPositions; ++index) {
        padded[index] = index < count ? 0 : kHalfNothing;
      }
    }
    Floats seen[kPositions / kLanes];
    for (Floats& vector : seen) vector = splat<Floats>(Softmax::kNothing);
    first_token_ = task_.tokens;
    end_token_ = 0;
    for (int token = 0; token < task_.tokens; ++token) {
      const uint16_t* mask =
          task_.mask == nullptr ? padded : task_.mask + token * task_.mask_stride + first;
      if (task_.mask != nullptr && count < kPositions) {
        __builtin_memcpy(padded, mask, count * sizeof(uint16_t));
        mask = padded;
      }
      auto largest = splat<Floats>(Softmax::kNothing);
      DYNO_UNROLL
      for (int index = 0; index < kPositions / kLanes; ++index) {
        const Floats biases = Isa::load_halves(mask + index * kLanes) * kLog2OfE;
        store(masks_ + token * kPositions + index * kLanes, biases);
        seen[index] = larger(seen[index], biases);
        largest = larger(largest, biases);
      }
      if (!Isa::any_above(largest, Softmax::kNothing)) continue;
      first_token_ = smaller(first_token_, token);
      end_token_ = token + 1;
    }
    __builtin_memcpy(seen_, seen, sizeof seen_);
    return end_token_ > 0;
  }

  int64_t place_of(int position) const {
    return task_.places == nullptr ? position : task_.places[position];
  }

  void add_block(int first) {
    int positions = kPositions;
    while (seen_[positions - 1] == Softmax::kNothing) --positions;
    // A row that no token sees may hold anything, or not exist. One that is seen stands in for it.
    int64_t key_offsets[kPositions];
    int64_t value_offsets[kPositions];
    for (int index = 0; index < kPositions; ++index) {
      const int64_t place =
          place_of(first + (seen_[index] == Softmax::kNothing ? positions - 1 : index));
      key_offsets[index] = place * task_.keys.position_bytes;
      value_offsets[index] = place * task_.values.position_bytes;
    }
    const int64_t next =
        larger<int64_t>(0, place_of(first + kPositions < task_.end ? first + kPositions : first));
    for (int64_t head = 0; head < task_.kv_heads; ++head) {
      const auto expand = [&](RowExpander::Expand into, const StridedRows& stored,
                              const int64_t* offsets, float* target, int width) {
        into(stored.data + head * stored.head_bytes, offsets, stored.size, target);
        // If all of the next block's bytes are this task's, each head fetches a share of them.
        const bool is_whole = task_.kv_heads * stored.head_bytes == stored.position_bytes;
        const int64_t place = next + head * kPositions / task_.kv_heads;
        const auto* floats = reinterpret_cast<const uint8_t*>(target);
        return Expanded{{floats, width},
                        is_whole ? stored.data + place * stored.position_bytes : floats};
      };
      add_head(head,
               expand(expander_for<Isa>(task_.keys.type).keys, task_.keys, key_offsets, keys_,
                      kPositions),
               expand(expander_for<Isa>(task_.values.type).values, task_.values, value_offsets,
                      values_, task_.values.size),
               positions);
    }
  }

  void add_head(int64_t head, const Expanded& keys, const Expanded& values, int positions) {
    int row = first_token_ * task_.group;
    const int end_row = end_token_ * task_.group;
    const int key_size = task_.keys.size;
    for (int tiles = divide_up(end_row - row, kRows); tiles > 0; --tiles) {
      const int count = divide_up(end_row - row, tiles);
      const int64_t first = head * head_rows_ + row;
      multiply_rows<Isa, false>(queries_ + first * key_size, key_size, count, keys, key_size,
                                kPositions, scores_, kPositions);
      if (task_.score_limit != 0) limit_scores(count);
      for (int index = 0; index < count; ++index) {
        const float* biases = masks_ + (row + index) / task_.group * kPositions;
        softmax_.weigh(
            first + index, scores_ + index * kPositions,
            [&](Floats scores, int position) { return scores + load<Floats>(biases + position); });
      }
      multiply_rows<Isa, true>(scores_, kPositions, count, values, positions, task_.values.size,
                               softmax_.outputs(first), task_.values.size);
      row += count;
    }
  }

  // limit * tanh(score / limit)
  void limit_scores(int rows) {
    for (float* scores = scores_; scores < scores_ + rows * kPositions; scores += kLanes) {
      const Floats grown = power_of_two<Isa>(
          smaller(load<Floats>(scores) * (2 / task_.score_limit), splat<Floats>(64.0F)));
      store(scores, (grown - 1.0F) / (grown + 1.0F) * (task_.score_limit * kLog2OfE));
    }
  }

  const StridedAttentionTask& task_;
  const int head_rows_;
  const int64_t rows_;
  float* const queries_;  // [row][key size], scaled so that scores come in powers of two.
  float* const masks_;    // [token][position], of this block.
  float* const scores_;   // [kRows][position]
  float* const keys_;
  float* const values_;
  Softmax softmax_;
  // Of this block: each position's largest bias, and the tokens that see some of it.
  float seen_[kPositions] = {};
  int first_token_ = 0;
  int end_token_ = 0;

 public:
  static constexpr StridedAttentionKernels kKernels{scratch_bytes, attend};
};

}  // namespace dyno::simd
