#include "compute/ops/matmul_division.h"

#include <cmath>

#include "base/arithmetic.h"

namespace dyno::cpu {
namespace {

// Costs are in multiply-adds. A core reads a byte from memory in about the time of this many.
constexpr double kByteCost = 10;
// This is about a microsecond. A smaller batch is not worth dividing.
constexpr double kSmallestDividedCost = 1e5;
// A task reads its activations again for every two panels of weights, so they should stay in a
// core's share of L3. Long rows get fewer tokens for that, down to a number that still pays for
// unpacking the weights.
constexpr int64_t kMaxTaskInputBytes = int64_t{4} << 20;
constexpr int kMinCachedTokens = 128;
constexpr int kSliceTokens = 4;

double tile_cost_of(const MatmulDivision::Shape& shape, int tokens) {
  const auto cost_of = [&](const PackedMatrix* matrix) {
    if (matrix == nullptr) return 0.0;
    return kByteCost * static_cast<double>(matrix->tile_bytes) +
           1.0 * kTileRows * matrix->columns * tokens;
  };
  // A gate of one row, as a shared expert has, runs only the first half of its tile.
  return (cost_of(shape.matrix) + cost_of(shape.up)) *
         (2 * shape.matrix->rows <= kTileRows ? 0.5 : 1);
}

bool can_cut_columns(const MatmulDivision::Shape& shape, int tokens) {
  return tokens <= std::min(shape.streamed_tokens, MatmulDivision::kMaxColumnCutTokens) &&
         shape.matrix->layout == WeightLayout::kRepacked &&
         (shape.up == nullptr || shape.up->layout == WeightLayout::kRepacked);
}

}  // namespace

void MatmulDivision::divide(std::span<const Shape> shapes, const ThreadLayout& layout,
                            const CpuPlan& plan) {
  strips_.clear();
  nodes_.clear();
  first_tasks_.assign(1, 0);
  slices_ = 0;
  cuts_columns_ = false;
  for (int node = 0; node < layout.nodes(); ++node) {
    add_strips(shapes, layout, node, plan);
    first_tasks_.push_back(first_tasks_.back() + count_tasks(shapes, layout, node, plan));
  }
}

void MatmulDivision::add_strips(std::span<const Shape> shapes, const ThreadLayout& layout, int node,
                                const CpuPlan& plan) {
  const size_t first_strip = strips_.size();
  double cost = 0;
  for (int index = 0; index < std::ssize(shapes); ++index) {
    const Shape& shape = shapes[index];
    const PackedMatrix& matrix = *shape.matrix;
    const auto [first_tile, end_tile] = matrix.tiles_on(node, shape.expert, layout);
    if (first_tile == end_tile || shape.tokens == 0) continue;
    const int first_row = first_tile * kTileRows;
    const int rows = std::min(end_tile * kTileRows, matrix.rows) - first_row;
    const int64_t cached_tokens = std::max<int64_t>(
        kMinCachedTokens, kMaxTaskInputBytes / matrix.kernels->input_bytes(matrix.columns));
    const auto most_tokens = static_cast<int>(std::min<int64_t>(plan.task_tokens, cached_tokens));
    const int block_tokens = divide_up(shape.tokens, divide_up(shape.tokens, most_tokens));
    for (int first = 0; first < shape.tokens; first += block_tokens) {
      const int tokens = std::min(block_tokens, shape.tokens - first);
      strips_.push_back({index, node, first_row, rows, end_tile - first_tile, matrix.columns, first,
                         tokens, tile_cost_of(shape, tokens), cost});
      cost += strips_.back().tiles * strips_.back().tile_cost;
    }
  }
  nodes_.push_back({first_strip, strips_.size(), cost, slices_, /*is_sliced=*/false});
}

// Each task of a GEMV starts its streams anew, and each of a GEMM unpacks its weights again. Beside
// slow threads, smaller tasks are worth that, because the fast threads can steal them.
double MatmulDivision::slice(Strip& strip, const Shape& shape, bool has_slow_threads) {
  if (!can_cut_columns(shape, strip.tokens)) {
    strip.slices = divide_up(strip.tokens, kSliceTokens);
    return tile_cost_of(shape, std::min(strip.tokens, has_slow_threads ? 24 : 96));
  }
  const bool is_float = shape.matrix->tile_bytes >= int64_t{2} * kTileRows * strip.columns;
  strip.slice_columns = is_float && shape.up == nullptr ? kFloatColumnStep : kSlabColumnStep;
  strip.slices = divide_up(strip.columns, strip.slice_columns);
  cuts_columns_ = true;
  return (has_slow_threads ? 2 : 32) * strip.tile_cost / strip.slices;
}

int64_t MatmulDivision::count_tasks(std::span<const Shape> shapes, const ThreadLayout& layout,
                                    int node, const CpuPlan& plan) {
  // With this many tiles for each thread, whole ones balance well. Few threads need fewer, because
  // each can steal from all the others.
  constexpr int kEnoughTiles = 12;
  constexpr double kMaxSlicedTasksPerThread = 16;
  Node& own = nodes_[node];
  const std::span strips = std::span(strips_).subspan(own.first_strip);
  const int threads = layout.threads_of(node);
  const double share = own.cost / threads;
  double largest_tile = 0;
  int64_t outputs = 0;
  for (const Strip& strip : strips) {
    largest_tile = std::max(largest_tile, strip.tile_cost);
    outputs += int64_t{strip.rows} * strip.tokens;
  }
  const bool is_small = own.cost < kSmallestDividedCost;
  own.is_sliced =
      threads > 1 && !is_small && share < std::min(kEnoughTiles, 2 * threads) * largest_tile;
  double smallest_task = 0;
  for (Strip& strip : strips) {
    if (own.is_sliced) {
      smallest_task =
          std::max(smallest_task, slice(strip, shapes[strip.matmul], layout.has_slow_threads()));
    }
    strip.first_slice = slices_;
    slices_ += int64_t{strip.tiles} * strip.slices;
  }
  int64_t tasks = std::max(int64_t{threads} * plan.tasks_per_thread,
                           divide_up<int64_t>(outputs, kMaxTaskOutputs));
  if (own.is_sliced) {
    tasks = threads *
            static_cast<int64_t>(std::clamp(share / smallest_task, 1.0, kMaxSlicedTasksPerThread));
  }
  return std::min(is_small ? 1 : tasks, slices_ - own.first_slice);
}

int MatmulDivision::node_of(int64_t task) const {
  const auto next = std::upper_bound(first_tasks_.begin(), first_tasks_.end(), task);
  return static_cast<int>(next - first_tasks_.begin()) - 1;
}

int64_t MatmulDivision::first_slice_of(int64_t task) const {
  if (task == first_tasks_.back()) return slices_;
  const int node = node_of(task);
  const Node& own = nodes_[node];
  const double cost = own.cost * static_cast<double>(task - first_tasks_[node]) /
                      static_cast<double>(first_tasks_[node + 1] - first_tasks_[node]);
  const Strip& strip = *std::prev(std::upper_bound(
      strips_.data() + own.first_strip, strips_.data() + own.end_strip, cost,
      [](double wanted, const Strip& candidate) { return wanted < candidate.first_cost; }));
  return strip.first_slice +
         std::llround((cost - strip.first_cost) * strip.slices / strip.tile_cost);
}

MatmulPart MatmulDivision::take_part(int64_t& slice, int64_t end, bool is_sliced) const {
  const Strip& strip = *std::prev(std::upper_bound(
      strips_.begin(), strips_.end(), slice,
      [](int64_t wanted, const Strip& candidate) { return wanted < candidate.first_slice; }));
  const auto tile = static_cast<int>((slice - strip.first_slice) / strip.slices);
  const auto first = static_cast<int>((slice - strip.first_slice) % strip.slices);
  const auto left =
      static_cast<int>(std::min(end - slice, int64_t{strip.tiles - tile} * strip.slices - first));
  const bool is_whole = first == 0 && left >= strip.slices;
  const int tiles =
      is_whole ? std::min(left / strip.slices, kMaxTaskOutputs / (kTileRows * strip.tokens)) : 1;
  const int count = is_whole ? tiles * strip.slices : std::min(left, strip.slices - first);
  MatmulPart part{strip.matmul,
                  strip.node,
                  strip.first_row + tile * kTileRows,
                  std::min(tiles * kTileRows, strip.rows - tile * kTileRows),
                  strip.first_token,
                  strip.tokens};
  if (is_sliced && strip.slice_columns > 0) part.end_column = strip.columns;
  if (!is_whole && strip.slice_columns > 0) {
    part.first_column = first * strip.slice_columns;
    part.end_column = std::min(strip.columns, (first + count) * strip.slice_columns);
    part.first_slice = slice - first;
    part.end_slice = part.first_slice + strip.slices;
  } else if (!is_whole) {
    part.first_token += first * kSliceTokens;
    part.tokens = std::min(count * kSliceTokens, strip.tokens - first * kSliceTokens);
  }
  slice += count;
  return part;
}

}  // namespace dyno::cpu
