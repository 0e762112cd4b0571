#pragma once

#include "compute/kernels/cuda/warp.h"

namespace dyno::cuda {

// One sequence's part of one KV head's cache.
class SequenceCache {
 public:
  DYNO_DEVICE SequenceCache(const CacheView& cache, const int* table, const SequenceEntry& sequence,
                            int64_t kv_head)
      : size_(cache.padded_size),
        pages_(sequence.pages_offset == 0 ? nullptr : table + sequence.pages_offset),
        data_(cache.data + kv_head * cache.pages * page_values()) {}

  DYNO_DEVICE int page_values() const { return 2 * kCacheBlockPositions * size_; }

  DYNO_DEVICE uint16_t* key(int position) const {
    const int block = position / kCacheBlockPositions;
    const int64_t page = pages_ == nullptr ? block : pages_[block];
    return data_ + page * page_values() + position % kCacheBlockPositions * size_;
  }

 private:
  int size_;
  const int* pages_;
  uint16_t* data_;
};

struct RotateAndStore : KernelBody<HeadArguments, 128> {
  static constexpr int kSharedBytes = 0;

  // Calls put(index, value) for each value of the head, after reading all that it depends on.
  template <class Put>
  DYNO_DEVICE static void transform(const Arguments& task, const float* head, const RowNorm& norm,
                                    int64_t row, int pairs, Put put) {
    const Normalizer<kLanes> normalized(norm, head, task.head_size, lane_index(),
                                        [](float value) { return sum_over_lanes(value); });
    const bool is_adjacent = task.pairing == RopePairing::kAdjacent;
    for (int pair = lane_index(); pair < pairs; pair += kLanes) {
      const int first = is_adjacent ? 2 * pair : pair;
      const int second = first + (is_adjacent ? 1 : pairs);
      const float real = normalized(head, first);
      const float imaginary = normalized(head, second);
      const float cosine = task.angles[row * 2 * pairs + pair];
      const float sine = task.angles[(row * 2 + 1) * pairs + pair];
      put(first, real * cosine - imaginary * sine);
      put(second, real * sine + imaginary * cosine);
    }
    for (int index = 2 * pairs + lane_index(); index < task.head_size; index += kLanes) {
      put(index, normalized(head, index));
    }
  }

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    const SequenceEntry sequence =
        reinterpret_cast<const SequenceEntry*>(task.table)[block_index().y];
    const int kv_heads = task.cache.kv_heads;
    const int warp = block_index().x * kWarps + warp_index();
    const int token = warp / (task.heads + 2 * kv_heads);
    const int head = warp % (task.heads + 2 * kv_heads);
    if (token >= sequence.tokens) return;
    const int64_t row = sequence.first_row + token;
    if (head < task.heads) {
      float* query = task.queries + (row * task.heads + head) * task.head_size;
      return transform(task, query, task.query_norm, row, task.pairs,
                       [&](int index, float value) { query[index] = value; });
    }
    const bool is_key = head < task.heads + kv_heads;
    const int kv_head = (head - task.heads) % kv_heads;
    const SequenceCache cache(task.cache, task.table, sequence, kv_head);
    uint16_t* stored =
        cache.key(sequence.first_position + token) + (is_key ? 0 : cache.page_values() / 2);
    transform(
        task, (is_key ? task.keys : task.values) + (row * kv_heads + kv_head) * task.head_size,
        is_key ? task.key_norm : RowNorm{}, row, is_key ? task.pairs : 0,
        [&](int index, float value) {
          stored[index] = static_cast<uint16_t>(round_pair_finite(value, 0, task.cache.is_bfloat));
        });
  }
};

}  // namespace dyno::cuda
