#pragma once

#include "compute/kernels/cuda/cache.h"

namespace dyno::cuda {

// A warp gathers its head in shared memory, and converts it from there.
struct RotateAndStore : KernelBody<HeadArguments, 128> {
  static constexpr int kSharedBytes = kWarps * kLargestHeadSize * sizeof(float);
  static constexpr float kRootOfHalf = 0.70710678F;

  // Applies the norm and RoPE. A lane writes only the places that it has read, so `target` may be
  // `head`.
  DYNO_DEVICE static void transform(const Arguments& task, const float* head, const RowNorm& norm,
                                    int64_t row, int pairs, float* target) {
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
      target[first] = real * cosine - imaginary * sine;
      target[second] = real * sine + imaginary * cosine;
    }
    for (int index = 2 * pairs + lane_index(); index < task.head_size; index += kLanes) {
      target[index] = normalized(head, index);
    }
  }

  // Multiplies each run of `span` values by the orthonormal Walsh-Hadamard matrix.
  DYNO_DEVICE static void spread(float* head, int size, int span) {
    for (int distance = 1; distance < span; distance *= 2) {
      for (int pair = lane_index(); pair < size / 2; pair += kLanes) {
        float* low = head + pair + (pair & -distance);
        const float sum = kRootOfHalf * (low[0] + low[distance]);
        low[distance] = kRootOfHalf * (low[0] - low[distance]);
        low[0] = sum;
      }
      sync_warp();
    }
  }

  DYNO_DEVICE static void write_floats(const Arguments& task, const float* head, uint16_t* target) {
    const int size = task.head_size;
    for (int index = 2 * lane_index(); index < task.cache.padded_size; index += 2 * kLanes) {
      *reinterpret_cast<uint32_t*>(target + index) =
          round_pair_finite(index < size ? head[index] : 0, index + 1 < size ? head[index + 1] : 0,
                            task.cache.is_bfloat);
    }
  }

  // Rounds as GGUF's Q8_0 and Q4_0 do. Four-bit codes i and i + 4 of each eight share a byte.
  DYNO_DEVICE static void write_codes(const Arguments& task, const float* head, uint8_t* half_page,
                                      int slot) {
    const int bits = task.cache.code_bits;
    const int padded = task.cache.padded_size;
    auto* scales =
        reinterpret_cast<uint16_t*>(half_page + kCacheBlockPositions * padded / 8 * bits);
    for (int index = lane_index(); index < task.head_size; index += kLanes) {
      // The limit keeps every dequantized value finite in F16.
      const float value = larger(smaller(head[index], 65000.0F), -65000.0F);
      const float largest = float_of_bits(largest_over_lanes(bits_of_float(fabsf(value))));
      const float extreme = largest_over_lanes(value) == largest ? largest : -largest;
      const float scale = bits == 8 ? largest / 127 : extreme / -8;
      const float level = fabsf(scale) > 1e-30F ? value * (1 / scale) : 0;
      const int place = slot * padded + index;
      if (bits == 8) {
        half_page[place] = static_cast<uint8_t>(static_cast<int>(rintf(level)) + 128);
      } else {
        const int code = smaller(15, static_cast<int>(level + 8.5F));
        const int both = code | shuffle_xor(code, 4) << 4;
        if ((index & 4) == 0) half_page[place / 8 * 4 + place % 4] = static_cast<uint8_t>(both);
      }
      if (lane_index() == 0) {
        scales[place / 32] = static_cast<uint16_t>(round_pair(scale, 0, false));
      }
    }
  }

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    const SequenceEntry sequence =
        reinterpret_cast<const SequenceEntry*>(task.table)[block_index().y];
    const int size = task.head_size;
    const int kv_heads = task.keys == nullptr ? 0 : task.cache.kv_heads;
    const int warp = block_index().x * kWarps + warp_index();
    const int token = warp / (task.heads + 2 * kv_heads);
    const int head = warp % (task.heads + 2 * kv_heads);
    if (token >= sequence.tokens) return;
    const int64_t row = sequence.first_row + token;
    const bool is_query = head < task.heads;
    const bool is_value = head >= task.heads + kv_heads;
    const int kv_head = head - task.heads - (is_value ? kv_heads : 0);
    const int64_t place = is_query ? row * task.heads + head : row * kv_heads + kv_head;
    float* own = static_cast<float*>(shared_memory()) + warp_index() * kLargestHeadSize;
    const float* source = is_value ? task.values : task.keys;
    RowNorm norm = is_value ? RowNorm{} : task.key_norm;
    if (is_query) {
      source = task.queries + place * task.query_stride;
      norm = task.query_norm;
      if (task.cache.data == nullptr) own = task.queries + place * task.query_stride;
    } else {
      source += place * size;
    }
    transform(task, source, norm, row, is_value ? 0 : task.pairs, own);
    if (task.cache.data == nullptr) return;
    sync_warp();
    if (task.cache.is_rotated) spread(own, size, is_value ? kValueSpan : size & -size);
    if (is_query) {
      return write_floats(task, own, task.rounded_queries + place * task.cache.padded_size);
    }
    const int position = sequence.first_position + token;
    const int slot = position % kCacheBlockPositions;
    uint8_t* half_page = SequenceCache(task.cache, task.table, sequence, kv_head).keys(position) +
                         (is_value ? task.cache.page_bytes / 2 : 0);
    if (task.cache.code_bits < 16) return write_codes(task, own, half_page, slot);
    write_floats(task, own, reinterpret_cast<uint16_t*>(half_page) + slot * task.cache.padded_size);
  }
};

}  // namespace dyno::cuda
