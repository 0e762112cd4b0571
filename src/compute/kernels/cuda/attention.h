#pragma once

#include "compute/kernels/cuda/attention_outputs.h"
#include "compute/kernels/cuda/cache.h"

namespace dyno::cuda {

inline constexpr float kLog2OfE = 1.44269504F;

enum class CacheForm { kFloat16, kBfloat16, kQuantized };

// How a block's warps divide its work. A tile of keys is 16 KiB, except for the smallest heads.
//
// A narrow block has 16 rows, so its warps divide the tile's positions. In a wide one each warp has
// its own 16 rows. Where a head's sums would not fit in registers, warps also divide its columns,
// and each computes the same scores.
template <int Size, bool IsNarrow>
struct AttentionShape {
  static constexpr int kTile = Size <= 128 ? 64 : 8192 / Size;
  static constexpr int kRows = attention_rows(Size, IsNarrow);
  static constexpr int kWarpPositions = IsNarrow ? 16 : kTile;
  static constexpr int kMostColumns = IsNarrow ? 128 : 256;
  static constexpr int kWarpColumns = Size < kMostColumns ? Size : kMostColumns;
  static constexpr int kPositionWarps = kTile / kWarpPositions;
  static constexpr int kColumnWarps = Size / kWarpColumns;
  static constexpr int kWarpsOfRow = kPositionWarps * kColumnWarps;
  static constexpr int kThreads = kRows / 16 * kWarpsOfRow * kLanes;
  // Every GPU holds eight warps on an SM: two blocks of four, or one of eight.
  static constexpr int kResidentBlocks = 256 / kThreads;
};

// Flash attention on the tensor cores. Shared memory holds one tile of keys and one of values, and
// each is loaded while the other is in use.
template <CacheForm Form, int Size, bool IsNarrow, class Shape = AttentionShape<Size, IsNarrow>>
class Attend : public KernelBody<AttentionArguments, Shape::kThreads, Shape::kResidentBlocks> {
  static constexpr bool kIsBfloat = Form == CacheForm::kBfloat16;
  static constexpr int kTile = Shape::kTile;
  static constexpr int kRows = Shape::kRows;
  static constexpr int kWarpPositions = Shape::kWarpPositions;
  static constexpr int kWarpColumns = Shape::kWarpColumns;
  // Eight values of padding put the rows of a matrix in different shared memory banks.
  static constexpr int kPitch = Size + 8;
  // Larger queries stay in shared memory, already in the order of their fragments.
  static constexpr bool kHoldsQueries = Size <= 128;
  // Sums leave in slices of this many columns, followed by the largest score and the denominator.
  static constexpr int kSlice = 64;
  static constexpr int kSlicePitch = kSlice + 8;
  using Scores = float[kWarpPositions / 8][4];
  using Loader = TileLoader<Form == CacheForm::kQuantized, Size, kTile, kPitch, Shape::kThreads>;

 public:
  static constexpr int kSharedBytes =
      (2 * kTile * kPitch + (kHoldsQueries ? 0 : kRows * Size)) * sizeof(uint16_t);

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

  DYNO_DEVICE static uint16_t* keys() { return static_cast<uint16_t*>(shared_memory()); }
  DYNO_DEVICE static uint16_t* values() { return keys() + kTile * kPitch; }
  DYNO_DEVICE static Words* shared_queries() {
    return reinterpret_cast<Words*>(values() + kTile * kPitch + warp_row() * Size) + lane_index();
  }

  DYNO_DEVICE static int warp_row() { return warp_index() / Shape::kWarpsOfRow * 16; }
  DYNO_DEVICE static int warp_position() { return warp_index() % Shape::kPositionWarps * 16; }
  DYNO_DEVICE static int warp_column() {
    return warp_index() / Shape::kPositionWarps % Shape::kColumnWarps * kWarpColumns;
  }

  // Rows are counted from the block's first. Those beyond its last repeat that one.
  DYNO_DEVICE int token_of(int row) const {
    return (first_row_ + smaller(row, rows_ - 1)) / group_;
  }
  DYNO_DEVICE int head_of(int row) const {
    return block_index().y * group_ + (first_row_ + smaller(row, rows_ - 1)) % group_;
  }
  DYNO_DEVICE int place_of(int row) const {
    return (sequence_.first_row + token_of(row)) * task_.heads + head_of(row);
  }
  DYNO_DEVICE int oldest_seen(int position) const {
    return task_.window == 0 ? 0 : larger(0, position + 1 - task_.window);
  }

  DYNO_DEVICE void attend(const SequenceCache& cache) {
    if (rows_ <= 0) return wait_for_earlier_kernels();
    constexpr int kPage = kCacheBlockPositions;
    const int first_newest = sequence_.first_position + token_of(0);
    const int oldest = oldest_seen(first_newest) / kPage * kPage;
    const int last_end = sequence_.first_position + token_of(kRows) + 1;
    const int pages_each = (last_end - oldest + task_.parts * kPage - 1) / (task_.parts * kPage);
    const int length = larger(task_.partition, pages_each * kPage);
    const int begin = oldest + part_ * length;
    const int end = smaller(last_end, begin + length);
    if (const int early = begin + warp_index() * kPage;
        IsNarrow && warp_index() < 2 && early < end) {
      prefetch(cache.keys(early), task_.cache.page_bytes);
    }
    wait_for_earlier_kernels();
    Loader loader(task_.cache.code_bits);
    const uint8_t* page = begin < end ? cache.keys(begin) : nullptr;
    if (page != nullptr) loader.start(page, begin, keys());
    load_queries();
    start_softmax();
    const bool has_rows = warp_row() < rows_;
    DYNO_UNROLL_BY(1)
    for (int first = begin; first < end; first += kTile) {
      const uint8_t* next = first + kTile < end ? cache.keys(first + kTile) : nullptr;
      loader.finish(keys());
      sync_block();
      loader.start(page + task_.cache.page_bytes / 2, first, values());
      Scores scores = {};
      if (has_rows) {
        score(scores);
        // Most tiles are seen whole by every row.
        if (first + kTile - 1 > first_newest || first < oldest_seen(last_end - 1)) {
          mask(first + warp_position(), scores);
        }
        weigh(scores);
      }
      loader.finish(values());
      sync_block();
      page = next;
      if (page != nullptr) loader.start(page, first + kTile, keys());
      if (has_rows) add_values(scores);
    }
    allow_next_kernel();
    DYNO_UNROLL
    for (int slice = 0; slice < kWarpColumns; slice += kSlice) {
      sync_block();
      share_sums(slice);
      sync_block();
      write(slice);
    }
  }

  // A lane has two rows, eight apart, and shares them with three neighbours.
  DYNO_DEVICE static int lane_row(int half) { return warp_row() + 8 * half + lane_index() / 4; }

  DYNO_DEVICE void load_queries() {
    const auto* pairs = reinterpret_cast<const uint32_t*>(task_.queries) + lane_index() % 4;
    const uint32_t* upper = pairs + int64_t{place_of(lane_row(0))} * (Size / 2);
    const uint32_t* lower = pairs + int64_t{place_of(lane_row(1))} * (Size / 2);
    const auto fragment = [&](int index) {
      return Words{
          {upper[8 * index], lower[8 * index], upper[8 * index + 4], lower[8 * index + 4]}};
    };
    if constexpr (kHoldsQueries) {
      DYNO_UNROLL
      for (int index = 0; index < Size / 16; ++index) queries_[index] = fragment(index);
    } else {
      DYNO_UNROLL_BY(4)
      for (int turn = 0; turn < Size / 16; turn += Shape::kWarpsOfRow) {
        const int index = turn + warp_index() % Shape::kWarpsOfRow;
        shared_queries()[index * kLanes] = fragment(index);
      }
    }
  }

  DYNO_DEVICE void start_softmax() {
    const bool has_sink = task_.sinks != nullptr && part_ == 0 && warp_position() == 0;
    DYNO_UNROLL
    for (int half = 0; half < 2; ++half) {
      newest_[half] = sequence_.first_position + token_of(lane_row(half));
      largest_[half] = has_sink ? task_.sinks[head_of(lane_row(half))] * kLog2OfE : kNoScore;
      totals_[half] = has_sink && lane_index() % 4 == 0 ? 1 : 0;
    }
  }

  DYNO_DEVICE static void add_scores(const Words& query, int column, Scores& scores) {
    const int lane = lane_index();
    const uint16_t* own =
        keys() + (warp_position() + lane / 16 * 8 + lane % 8) * kPitch + lane / 8 % 2 * 8 + column;
    DYNO_UNROLL
    for (int first = 0; first < kWarpPositions; first += 16) {
      const Words key = load_matrices<false>(own + first * kPitch);
      multiply_tiles<kIsBfloat>(query, key.at[0], key.at[1], scores[first / 8]);
      multiply_tiles<kIsBfloat>(query, key.at[2], key.at[3], scores[first / 8 + 1]);
    }
  }

  DYNO_DEVICE void score(Scores& scores) const {
    if constexpr (kHoldsQueries) {
      DYNO_UNROLL
      for (int index = 0; index < Size / 16; ++index) {
        add_scores(queries_[index], 16 * index, scores);
      }
    } else {
      DYNO_UNROLL_BY(4)
      for (int index = 0; index < Size / 16; ++index) {
        add_scores(shared_queries()[index * kLanes], 16 * index, scores);
      }
    }
    DYNO_UNROLL
    for (int index = 0; index < kWarpPositions / 2; ++index) {
      scores[index / 4][index % 4] *= task_.scale * kLog2OfE;
    }
  }

  DYNO_DEVICE void mask(int first_position, Scores& scores) const {
    // A later position has a negative age, which is large without its sign.
    const uint32_t reach = task_.window == 0 ? INT_MAX : task_.window;
    DYNO_UNROLL
    for (int index = 0; index < kWarpPositions / 2; ++index) {
      const int newest = newest_[index / 2 % 2];
      const int position = first_position + index / 4 * 8 + lane_index() % 4 * 2 + index % 2;
      float& own = scores[index / 4][index % 4];
      own = static_cast<uint32_t>(newest - position) < reach ? own : -HUGE_VALF;
    }
  }

  // Turns scores into softmax weights, and rescales the earlier sums to the new maximum.
  DYNO_DEVICE void weigh(Scores& scores) {
    DYNO_UNROLL
    for (int half = 0; half < 2; ++half) {
      float largest = largest_[half];
      DYNO_UNROLL
      for (int index = 0; index < kWarpPositions / 4; ++index) {
        largest = fmaxf(largest, scores[index / 2][2 * half + index % 2]);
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
      for (int index = 0; index < kWarpColumns / 4; ++index) {
        sums_[index / 2][2 * half + index % 2] *= shrinking;
      }
    }
  }

  // Two accumulator fragments have the same lane layout as one A fragment, so the weights need no
  // shuffle.
  DYNO_DEVICE void add_values(const Scores& weights) {
    const uint16_t* own = values() + (warp_position() + lane_index() % 16) * kPitch +
                          warp_column() + lane_index() / 16 * 8;
    DYNO_UNROLL
    for (int first = 0; first < kWarpPositions; first += 16) {
      Words factors;
      DYNO_UNROLL
      for (int word = 0; word < 4; ++word) {
        const float(&four)[4] = weights[first / 8 + word / 2];
        factors.at[word] = round_pair(four[word % 2 * 2], four[word % 2 * 2 + 1], kIsBfloat);
      }
      DYNO_UNROLL
      for (int column = 0; column < kWarpColumns; column += 16) {
        const Words value = load_matrices<true>(own + first * kPitch + column);
        multiply_tiles<kIsBfloat>(factors, value.at[0], value.at[1], sums_[column / 8]);
        multiply_tiles<kIsBfloat>(factors, value.at[2], value.at[3], sums_[column / 8 + 1]);
      }
    }
  }

  // The results reuse the tiles' shared memory, where each warp has 16 rows.
  DYNO_DEVICE static float* shared_row(int warp, int row) {
    static_assert(Attend::kWarps * 16 * kSlicePitch * sizeof(float) <= kSharedBytes);
    return static_cast<float*>(shared_memory()) + (16 * warp + row) * kSlicePitch;
  }

  DYNO_DEVICE void share_sums(int slice) const {
    DYNO_UNROLL
    for (int half = 0; half < 2; ++half) {
      auto* pairs = reinterpret_cast<Packet<float, 2>*>(
          shared_row(warp_index(), 8 * half + lane_index() / 4));
      DYNO_UNROLL
      for (int tile = 0; tile < kSlice / 8; ++tile) {
        const float(&four)[4] = sums_[slice / 8 + tile];
        pairs[4 * tile + lane_index() % 4] = {{four[2 * half], four[2 * half + 1]}};
      }
      const float total = sum_over_lanes<4>(totals_[half]);
      if (lane_index() % 4 == 0) pairs[kSlice / 2] = {{largest_[half], total}};
    }
  }

  // Half a warp joins and writes one row of a slice at a time.
  DYNO_DEVICE void write(int slice) const {
    const int size = task_.head_size;
    const int quad = lane_index() % 16;
    DYNO_UNROLL_BY(1)
    for (int pair = warp_index(); 2 * pair < rows_ * Shape::kColumnWarps; pair += Attend::kWarps) {
      const int item = 2 * pair + lane_index() / 16;
      const int row = item / Shape::kColumnWarps;
      const int column_warp = item % Shape::kColumnWarps;
      const int first = row < rows_ ? column_warp * kWarpColumns + slice + 4 * quad : size;
      PartialOutput outputs[4];
      DYNO_UNROLL
      for (int other = 0; other < Shape::kPositionWarps; ++other) {
        const float* shared = shared_row(
            row / 16 * Shape::kWarpsOfRow + column_warp * Shape::kPositionWarps + other, row % 16);
        const Floats sums = reinterpret_cast<const Floats*>(shared)[quad];
        DYNO_UNROLL
        for (int index = 0; index < 4; ++index) {
          outputs[index].join({shared[kSlice], shared[kSlice + 1], sums.at[index]});
        }
      }
      const Floats four{
          {outputs[0].value(), outputs[1].value(), outputs[2].value(), outputs[3].value()}};
      if (task_.partials == nullptr) {
        write_attended(task_, place_of(row), first, four);
        continue;
      }
      float* target = task_.partials + (int64_t{place_of(row)} * task_.parts + part_) * (size + 1);
      DYNO_UNROLL
      for (int index = 0; index < 4; ++index) {
        if (first + index < size) target[first + index] = four.at[index];
      }
      if (first == 0) target[size] = outputs[0].largest + log2f(outputs[0].total);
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
  Words queries_[kHoldsQueries ? Size / 16 : 1] = {};
  float sums_[kWarpColumns / 8][4] = {};
};

}  // namespace dyno::cuda
