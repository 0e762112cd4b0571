#pragma once

#include "compute/kernels/cpu/attention_tiles.h"
#include "compute/kernels/cpu/online_softmax.h"
#include "compute/kernels/cpu/strided_tiles.h"

namespace dyno::simd {

// Flash attention over llama.cpp's KV cache. That cache keeps the heads of a position adjacent, so
// a task takes each block through all its KV heads before the next, and reads memory as one stream.
template <class Isa>
class StridedAttention {
  using Floats = typename Isa::Floats;
  using Softmax = OnlineSoftmax<Isa>;

  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kRows = Isa::kAttentionTileRows;

  using Expanded = FloatRows<Isa, TensorType::kF32>;

  // With more rows than this for a KV head, converting its block once beats converting it in every
  // tile.
  static constexpr int kMaxStreamedRows = 16;

  static int64_t scratch_bytes(const StridedAttentionTask& task) {
    const int64_t rows = int64_t{task.kv_heads} * round_up(task.tokens * task.group, kStreamedRows);
    return 4 * (rows * task.keys.size + Softmax::floats(rows, task.values.size) +
                (task.tokens + rows + task.keys.size + task.values.size) * kPositions);
  }

  explicit StridedAttention(const StridedAttentionTask& task)
      : task_(task),
        head_rows_(round_up(task.tokens * task.group, kStreamedRows)),
        rows_(int64_t{task.kv_heads} * head_rows_),
        queries_(reinterpret_cast<float*>(task.scratch)),
        masks_(queries_ + rows_ * task.keys.size),
        scores_(masks_ + task.tokens * kPositions),
        keys_(scores_ + rows_ * kPositions),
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

  // Rows are in the order [KV head][token][head of its group], with each KV head padded to whole
  // tiles.
  int64_t token_of(int64_t row) const { return row % head_rows_ / task_.group; }
  int64_t head_of(int64_t row) const {
    return row / head_rows_ * task_.group + row % head_rows_ % task_.group;
  }

  void start() {
    const float scale = task_.scale * kLog2OfE;
    __builtin_memset(queries_, 0, rows_ * task_.keys.size * sizeof(float));
    for (int64_t row = 0; row < rows_; ++row) {
      if (token_of(row) >= task_.tokens) continue;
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
      if (token >= task_.tokens) continue;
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
    // A masked row of the cache may hold anything, or not exist. A visible row is read in its
    // place.
    int64_t key_offsets[kPositions];
    int64_t value_offsets[kPositions];
    for (int index = 0; index < kPositions; ++index) {
      const int64_t place =
          place_of(first + (seen_[index] == Softmax::kNothing ? positions - 1 : index));
      key_offsets[index] = place * task_.keys.position_bytes;
      value_offsets[index] = place * task_.values.position_bytes;
    }
    const int first_row = first_token_ * task_.group;
    const int end_row = end_token_ * task_.group;
    if (end_row - first_row <= kMaxStreamedRows) {
      return stream_block(key_offsets, value_offsets, positions,
                          first_row / kStreamedRows * kStreamedRows, end_row);
    }
    for (int64_t head = 0; head < task_.kv_heads; ++head) {
      readers_for<Isa>(task_.keys.type)
          .expand_keys(task_.keys.data + head * task_.keys.head_bytes, key_offsets, task_.keys.size,
                       keys_);
      readers_for<Isa>(task_.values.type)
          .expand_values(task_.values.data + head * task_.values.head_bytes, value_offsets,
                         task_.values.size, values_);
      add_expanded(head, positions, first_row, end_row);
    }
  }

  void stream_block(const int64_t* key_offsets, const int64_t* value_offsets, int positions,
                    int64_t first_row, int end_row) {
    const int rows = round_up(end_row, kStreamedRows) - static_cast<int>(first_row);
    float* scores = scores_ + first_row * kPositions;
    readers_for<Isa>(task_.keys.type)
        .score({task_.keys, key_offsets, positions, task_.kv_heads, head_rows_, rows, scores,
                queries_ + first_row * task_.keys.size});
    const int real_rows = smaller(rows, task_.tokens * task_.group - static_cast<int>(first_row));
    for (int64_t head = 0; head < task_.kv_heads; ++head) {
      weigh(head, static_cast<int>(first_row), real_rows, scores + head * head_rows_ * kPositions);
    }
    readers_for<Isa>(task_.values.type)
        .gather({task_.values, value_offsets, positions, task_.kv_heads, head_rows_, rows, scores,
                 softmax_.outputs(first_row)});
  }

  void add_expanded(int64_t head, int positions, int row, int end_row) {
    const int key_size = task_.keys.size;
    const Expanded keys{reinterpret_cast<const uint8_t*>(keys_), kPositions};
    const Expanded values{reinterpret_cast<const uint8_t*>(values_), task_.values.size};
    for (int tiles = divide_up(end_row - row, kRows); tiles > 0; --tiles) {
      const int count = divide_up(end_row - row, tiles);
      const int64_t first = head * head_rows_ + row;
      multiply_rows<Isa, false>(queries_ + first * key_size, key_size, count, keys, key_size,
                                kPositions, scores_, kPositions);
      weigh(head, row, count, scores_);
      multiply_rows<Isa, true>(scores_, kPositions, count, values, positions, task_.values.size,
                               softmax_.outputs(first), task_.values.size);
      row += count;
    }
  }

  void weigh(int64_t head, int first_row, int rows, float* scores) {
    if (task_.score_limit != 0) limit_scores(scores, scores + rows * kPositions);
    for (int row = first_row; row < first_row + rows; ++row, scores += kPositions) {
      const float* biases = masks_ + row / task_.group * kPositions;
      softmax_.weigh(head * head_rows_ + row, scores, [&](Floats vector, int position) {
        return vector + load<Floats>(biases + position);
      });
    }
  }

  // Applies the soft cap, limit * tanh(score / limit).
  void limit_scores(float* scores, const float* end) const {
    for (; scores < end; scores += kLanes) {
      const Floats grown = power_of_two<Isa>(
          smaller(load<Floats>(scores) * (2 / task_.score_limit), splat<Floats>(64.0F)));
      store(scores, (grown - 1.0F) / (grown + 1.0F) * (task_.score_limit * kLog2OfE));
    }
  }

  const StridedAttentionTask& task_;
  const int head_rows_;
  const int64_t rows_;
  // The queries are [row][key size], scaled by log2(e) so that the softmax can use exp2.
  float* const queries_;
  float* const masks_;   // This is the current block's mask, as [token][position].
  float* const scores_;  // [row][position]
  float* const keys_;
  float* const values_;
  Softmax softmax_;
  // These describe the current block: each position's largest mask value, and the range of tokens
  // that attend to any of it.
  float seen_[kPositions] = {};
  int first_token_ = 0;
  int end_token_ = 0;

 public:
  static constexpr StridedAttentionKernels kKernels{scratch_bytes, attend};
};

}  // namespace dyno::simd
