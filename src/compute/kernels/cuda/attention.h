#pragma once

#include "compute/kernels/cuda/heads.h"

namespace dyno::cuda {

// This is below any real score. It is finite, so that the difference of two is not NaN.
inline constexpr float kNoScore = -1e30F;
inline constexpr float kLog2OfE = 1.44269504F;

// One output value over some of the positions. Its sums are weighted by 2^(score - largest).
struct PartialOutput {
  float largest = kNoScore;
  float total = 0;
  float sum = 0;

  DYNO_DEVICE void join(const PartialOutput& other) {
    const float joint = larger(largest, other.largest);
    const float own_share = power_of_two(largest - joint);
    const float other_share = power_of_two(other.largest - joint);
    *this = {joint, total * own_share + other.total * other_share,
             sum * own_share + other.sum * other_share};
  }

  DYNO_DEVICE float value() const { return total == 0 ? 0 : sum / total; }
};

// Flash attention on the tensor cores. One tile of the KV cache is copied to shared memory while
// the previous one is in use. In prefill, each warp has 16 rows and a whole tile. Decode has few
// rows, so all warps have the same rows, and 16 positions each.
//
// A tile is 32 KiB, except for the smallest heads. Two blocks on each SM then saturate an H100's
// memory, and one block fits the 99 KiB of shared memory on the smallest GPUs.
template <bool IsBfloat, int Size, bool IsDecode, int Tile = (Size > 128 ? 32 : 64)>
class Attend : public KernelBody<AttentionArguments, (IsDecode ? Tile / 16 : 4) * kLanes> {
  static constexpr int kTeam = Attend::kThreads;
  static constexpr int kRows = attention_rows(IsDecode);
  static constexpr int kWarpPositions = IsDecode ? 16 : Tile;
  // Eight values of padding put the rows of a matrix in different shared memory banks.
  static constexpr int kPitch = Size + 8;
  static constexpr int kStageValues = 2 * Tile * kPitch;
  using Scores = float[kWarpPositions / 8][4];

 public:
  static constexpr int kSharedBytes = (2 * kStageValues + kRows * kPitch) * sizeof(uint16_t);

  DYNO_DEVICE static void run(const AttentionArguments& task) {
    const SequenceEntry sequence =
        reinterpret_cast<const SequenceEntry*>(task.table)[block_index().z];
    Attend block(task, sequence);
    block.attend(SequenceCache(task.cache, task.table, sequence, block_index().y));
  }

 private:
  // The last rows attend to the most positions, so their blocks start first.
  DYNO_DEVICE Attend(const AttentionArguments& task, const SequenceEntry& sequence)
      : task_(task),
        sequence_(sequence),
        group_(task.heads / task.cache.kv_heads),
        part_(block_index().x % task.parts),
        first_row_((grid_size().x - 1 - block_index().x) / task.parts * kRows),
        rows_(smaller(kRows, sequence.tokens * group_ - first_row_)) {}

  DYNO_DEVICE static uint16_t* stage(int index) {
    return static_cast<uint16_t*>(shared_memory()) + index * kStageValues;
  }

  // Rows are counted from the block's first. Those beyond its last repeat that one.
  DYNO_DEVICE int token_of(int row) const {
    return (first_row_ + smaller(row, rows_ - 1)) / group_;
  }
  DYNO_DEVICE int head_of(int row) const {
    return block_index().y * group_ + (first_row_ + row) % group_;
  }
  DYNO_DEVICE int64_t place_of(int row) const {
    return int64_t{sequence_.first_row + token_of(row)} * task_.heads + head_of(row);
  }
  DYNO_DEVICE int oldest_seen(int position) const {
    return task_.window == 0 ? 0 : larger(0, position + 1 - task_.window);
  }
  DYNO_DEVICE static int warp_row() { return IsDecode ? 0 : 16 * warp_index(); }

  DYNO_DEVICE void attend(const SequenceCache& cache) {
    if (rows_ <= 0) return wait_for_earlier_kernels();
    constexpr int kPage = kCacheBlockPositions;
    const int oldest = oldest_seen(sequence_.first_position + token_of(0)) / kPage * kPage;
    const int last_end = sequence_.first_position + token_of(kRows) + 1;
    const int pages_each = (last_end - oldest + task_.parts * kPage - 1) / (task_.parts * kPage);
    const int length = larger(task_.partition, pages_each * kPage);
    const int begin = oldest + part_ * length;
    const int end = smaller(last_end, begin + length);
    if (const int early = begin + warp_index() * kPage;
        IsDecode && warp_index() < 2 && early < end) {
      prefetch(cache.key(early), cache.page_values() * 2);
    }
    wait_for_earlier_kernels();
    if (begin < end) start_tile(cache.key(begin), stage(0));
    load_queries();
    start_softmax();
    DYNO_UNROLL_BY(1)
    for (int first = begin, turn = 0; first < end; first += Tile, turn ^= 1) {
      const uint16_t* next = first + Tile < end ? cache.key(first + Tile) : nullptr;
      wait_for_copies();
      sync_block();
      if (next != nullptr) start_tile(next, stage(turn ^ 1));
      const int own = IsDecode ? 16 * warp_index() : 0;
      Scores scores = {};
      score(stage(turn) + own * kPitch, scores);
      weigh(first + own, scores);
      add_values(stage(turn) + (Tile + own) * kPitch, scores);
    }
    allow_next_kernel();
    sync_block();
    share_sums();
    sync_block();
    write();
  }

  DYNO_DEVICE static void start_tile(const uint16_t* keys, uint16_t* target) {
    constexpr int kRowsAtOnce = kTeam * 8 / Size;
    keys += thread_index() * 8;
    target += thread_index() * 8 / Size * kPitch + thread_index() * 8 % Size;
    DYNO_UNROLL
    for (int row = 0; row < Tile; row += kRowsAtOnce) {
      start_copy(target + row * kPitch, keys + row * Size);
      start_copy(target + (Tile + row) * kPitch, keys + (kCacheBlockPositions + row) * Size);
    }
  }

  DYNO_DEVICE void load_queries() const {
    DYNO_UNROLL_BY(2)
    for (int row = warp_index(); row < kRows; row += Attend::kWarps) {
      const int size = row < rows_ ? task_.head_size : 0;
      const float* query = task_.queries + (row < rows_ ? place_of(row) * size : 0);
      DYNO_UNROLL
      for (int first = 0; first < Size; first += 2 * kLanes) {
        const int index = first + 2 * lane_index();
        *reinterpret_cast<uint32_t*>(stage(2) + row * kPitch + index) = round_pair_finite(
            index < size ? query[index] : 0, index + 1 < size ? query[index + 1] : 0, IsBfloat);
      }
    }
  }

  // A lane has two rows, eight apart, and shares them with three neighbours.
  DYNO_DEVICE void start_softmax() {
    const bool has_sink = task_.sinks != nullptr && part_ == 0 && (!IsDecode || warp_index() == 0);
    DYNO_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int row = warp_row() + 8 * half + lane_index() / 4;
      newest_[half] = sequence_.first_position + token_of(row);
      largest_[half] = has_sink ? task_.sinks[head_of(row)] * kLog2OfE : kNoScore;
      totals_[half] = has_sink && lane_index() % 4 == 0 ? 1 : 0;
    }
  }

  DYNO_DEVICE static void score(const uint16_t* keys, Scores& scores) {
    const int lane = lane_index();
    const uint16_t* queries = stage(2) + (warp_row() + lane % 16) * kPitch + lane / 16 * 8;
    keys += (lane / 16 * 8 + lane % 8) * kPitch + lane / 8 % 2 * 8;
    DYNO_UNROLL
    for (int column = 0; column < Size; column += 16) {
      const Words query = load_matrices<false>(queries + column);
      DYNO_UNROLL
      for (int first = 0; first < kWarpPositions; first += 16) {
        const Words key = load_matrices<false>(keys + first * kPitch + column);
        multiply_tiles<IsBfloat>(query, key.at[0], key.at[1], scores[first / 8]);
        multiply_tiles<IsBfloat>(query, key.at[2], key.at[3], scores[first / 8 + 1]);
      }
    }
  }

  // Turns scores into softmax weights, and rescales the earlier sums to the new maximum.
  DYNO_DEVICE void weigh(int first_position, Scores& scores) {
    DYNO_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int oldest = oldest_seen(newest_[half]);
      float largest = largest_[half];
      DYNO_UNROLL
      for (int index = 0; index < kWarpPositions / 4; ++index) {
        const int position = first_position + index / 2 * 8 + lane_index() % 4 * 2 + index % 2;
        float& own = scores[index / 2][2 * half + index % 2];
        own = position >= oldest && position <= newest_[half] ? own * (task_.scale * kLog2OfE)
                                                              : -HUGE_VALF;
        largest = fmaxf(largest, own);
      }
      largest = largest_over_lanes<4>(largest);
      const float shrinking = power_of_two(largest_[half] - largest);
      largest_[half] = largest;
      totals_[half] *= shrinking;
      DYNO_UNROLL
      for (int index = 0; index < kWarpPositions / 4; ++index) {
        float& own = scores[index / 2][2 * half + index % 2];
        own = power_of_two(own - largest);
        totals_[half] += own;
      }
      DYNO_UNROLL
      for (int index = 0; index < Size / 4; ++index) {
        sums_[index / 2][2 * half + index % 2] *= shrinking;
      }
    }
  }

  // Two accumulator fragments have the same lane layout as one A fragment, so the weights need no
  // shuffle.
  DYNO_DEVICE void add_values(const uint16_t* values, const Scores& weights) {
    values += lane_index() % 16 * kPitch + lane_index() / 16 * 8;
    DYNO_UNROLL
    for (int first = 0; first < kWarpPositions; first += 16) {
      Words factors;
      DYNO_UNROLL
      for (int word = 0; word < 4; ++word) {
        const float(&four)[4] = weights[first / 8 + word / 2];
        factors.at[word] = round_pair(four[word % 2 * 2], four[word % 2 * 2 + 1], IsBfloat);
      }
      DYNO_UNROLL
      for (int column = 0; column < Size; column += 16) {
        const Words value = load_matrices<true>(values + first * kPitch + column);
        multiply_tiles<IsBfloat>(factors, value.at[0], value.at[1], sums_[column / 8]);
        multiply_tiles<IsBfloat>(factors, value.at[2], value.at[3], sums_[column / 8 + 1]);
      }
    }
  }

  // The results reuse the tiles' shared memory. Each warp has 16 rows, which end with the largest
  // score and the softmax denominator.
  DYNO_DEVICE static float* shared_row(int row) {
    static_assert(Attend::kWarps * 16 * kPitch <= kStageValues);
    return static_cast<float*>(shared_memory()) + row * kPitch;
  }

  DYNO_DEVICE void share_sums() const {
    DYNO_UNROLL
    for (int half = 0; half < 2; ++half) {
      float* row = shared_row(16 * warp_index() + 8 * half + lane_index() / 4);
      DYNO_UNROLL
      for (int index = 0; index < Size / 4; ++index) {
        row[index / 2 * 8 + lane_index() % 4 * 2 + index % 2] =
            sums_[index / 2][2 * half + index % 2];
      }
      const float total = sum_over_lanes<4>(totals_[half]);
      if (lane_index() % 4 < 2) {
        row[Size + lane_index() % 4] = lane_index() % 4 == 0 ? largest_[half] : total;
      }
    }
  }

  DYNO_DEVICE void write() const {
    const int size = task_.head_size;
    for (int row = warp_index(); row < rows_; row += Attend::kWarps) {
      float* target = task_.parts == 1
                          ? task_.outputs + place_of(row) * size
                          : task_.partials + (place_of(row) * task_.parts + part_) * (size + 1);
      for (int index = lane_index(); index < size; index += kLanes) {
        PartialOutput output;
        DYNO_UNROLL
        for (int other = row; other < row + (IsDecode ? Tile : 1); other += 16) {
          const float* shared = shared_row(other);
          output.join({shared[Size], shared[Size + 1], shared[index]});
        }
        target[index] = output.value();
        if (task_.parts > 1 && index == 0) target[size] = output.largest + log2f(output.total);
      }
    }
  }

  const AttentionArguments& task_;
  SequenceEntry sequence_;
  int group_;
  int part_;
  int first_row_;
  int rows_;
  int newest_[2] = {};
  float largest_[2] = {};
  float totals_[2] = {};  // These are this lane's shares of the denominators.
  float sums_[Size / 8][4] = {};
};

// The warps divide the parts among them, so that each makes few loads in a row.
struct MergeParts : KernelBody<AttentionArguments, 256> {
  static constexpr int kSharedBytes = kThreads * sizeof(PartialOutput);

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    const int64_t row = block_index().x;
    const int size = task.head_size;
    const int index = block_index().y * kLanes + lane_index();
    PartialOutput output;
    DYNO_UNROLL_BY(4)
    for (int part = warp_index(); part < task.parts; part += kWarps) {
      const float* partial = task.partials + (row * task.parts + part) * (size + 1);
      output.join({partial[size], 1, partial[smaller(index, size - 1)]});
    }
    auto* shared = static_cast<PartialOutput*>(shared_memory());
    shared[thread_index()] = output;
    sync_block();
    if (warp_index() > 0 || index >= size) return;
    for (int warp = 1; warp < kWarps; ++warp) output.join(shared[warp * kLanes + lane_index()]);
    task.outputs[row * size + index] = output.value();
  }
};

}  // namespace dyno::cuda
