#include "compute/engine/cuda/matmuls.h"

#include <bit>

#include "compute/engine/cuda/row_steps.h"
#include "compute/engine/cuda/waves.h"

namespace dyno::cuda {
namespace {

// Quantized weights are expanded for cuBLASLt in slabs of about this many times the size of L2.
constexpr int64_t kExpandedL2Multiple = 4;
// Split-K cuts a row into at most this many parts, since one block adds them all.
constexpr int kMaxRowParts = 8;

RowForm blas_form(Encoding encoding) {
  if (encoding.codes == Codes::kFloat32) return RowForm::kFloat32;
  // For quantized weights, BF16 activations are more precise than 8-bit ones, and cannot overflow
  // as F16 can.
  return encoding.codes == Codes::kFloat16 ? RowForm::kFloat16 : RowForm::kBfloat16;
}

bool are_alike(const Projection& left, const Projection& right) {
  return on_gpu(left.matrix).encoding == on_gpu(right.matrix).encoding &&
         on_gpu(left.matrix).layout == on_gpu(right.matrix).layout;
}

bool takes_one_token(const MatmulInputs& inputs, Encoding encoding) {
  return encoding.is_integer() || (inputs.is_routed() ? !inputs.is_grouped() : inputs.slots == 1);
}

// Returns how many blocks it takes to cover the slots, if each takes up to `capacity`.
int slot_blocks(const MatmulInputs& inputs, int capacity) {
  if (capacity == 1 || !inputs.is_grouped()) return divide_up(inputs.slots, capacity);
  return inputs.groups * divide_up(inputs.routing.group_size, capacity);
}

MatmulArguments arguments_for(const MatmulInputs& inputs, const GpuMatrix& matrix) {
  const RowForm form = matrix.encoding.is_integer() ? RowForm::kBytes : RowForm::kFloat32;
  return {.layout = matrix.layout,
          .inputs = inputs.rows->in_form(form, matrix.padded_columns()),
          .slots = inputs.slots,
          .routing = inputs.routing};
}

// Returns the number of blocks of rows.
int set_parts(std::span<const Projection> alike, int block_rows, MatmulArguments& task) {
  int blocks = 0;
  MatmulPart* part = task.parts;
  for (const auto& [matrix, bias, output, accumulate, scales] : alike) {
    *part++ = {on_gpu(matrix).data, bias, scales, output, matrix->rows, blocks, accumulate};
    blocks += divide_up(matrix->rows, block_rows);
  }
  return blocks;
}

// Returns log2 of the number of warps that share a row. Rows are split as finely as still lets
// every warp start at once, because a few blocks left for a second wave would leave the memory
// idle. Where a few waves are unavoidable, shorter blocks shorten the last.
int split_shift(const GpuPlan& plan, int64_t unsplit_warps, int64_t resident_warps, int units) {
  if (plan.split > 0) return std::countr_zero(static_cast<unsigned>(plan.split));
  if (unsplit_warps > resident_warps) {
    return unsplit_warps < 4 * resident_warps && units > kLanes ? 1 : 0;
  }
  int shift = 0;
  while (1 << shift < kVectorWarps && kLanes << shift < units &&
         2 * unsplit_warps << shift <= resident_warps) {
    ++shift;
  }
  return shift;
}

// Divides the plan's share of L2 among the rows that are in flight at once.
int prefetch_bytes(const GpuPlan& plan, const GpuFacts& gpu, int64_t rows_at_once, int row_bytes) {
  const int64_t each = gpu.l2_bytes * plan.prefetch_percent / 100 / rows_at_once;
  return static_cast<int>(std::min<int64_t>(each / 128 * 128, row_bytes));
}

}  // namespace

void Matmuls::run(const MatmulInputs& inputs, std::span<const Projection> projections,
                  const GpuPlan& plan) {
  run_without_updates(inputs, projections, plan);
  for (const Projection& projection : projections) {
    if (on_gpu(projection.matrix).lora_a) add_update(inputs, projection);
  }
}

void Matmuls::add_update(const MatmulInputs& inputs, const Projection& projection) {
  const GpuMatrix& matrix = on_gpu(projection.matrix);
  const int rank = matrix.lora_a->rows;
  float* hidden = lora_hidden_.reserve(int64_t{inputs.slots} * rank);
  const Projection by_a[] = {{matrix.lora_a.get(), nullptr, hidden}};
  run_without_updates(inputs, by_a, {});
  lora_rows_.reset(rows_of(hidden, rank), inputs.slots);
  const Projection by_b[] = {{matrix.lora_b.get(), nullptr, projection.output, true}};
  run_without_updates(inputs.followed_by(lora_rows_), by_b, {});
}

MatmulKernel Matmuls::kernel_for(const MatmulInputs& inputs, Encoding encoding,
                                 const GpuPlan& plan) const {
  if (!inputs.is_routed()) return plan.kernel_for(queue_.gpu(), inputs.slots, encoding);
  return inputs.is_grouped() && encoding.is_integer() ? MatmulKernel::kTiles
                                                      : MatmulKernel::kVector;
}

bool Matmuls::can_finish(const MatmulInputs& inputs, std::span<const Projection> projections,
                         const GpuPlan& plan) const {
  const Encoding encoding = on_gpu(projections[0].matrix).encoding;
  return kernel_for(inputs, encoding, plan) == MatmulKernel::kVector &&
         takes_one_token(inputs, encoding) &&
         std::all_of(projections.begin(), projections.end(), [&](const Projection& own) {
           return are_alike(own, projections[0]) && !on_gpu(own.matrix).lora_a;
         });
}

void Matmuls::run_without_updates(const MatmulInputs& inputs,
                                  std::span<const Projection> projections, const GpuPlan& plan) {
  std::vector<std::vector<Projection>> launches;
  for (const Projection& projection : projections) {
    if (kernel_for(inputs, on_gpu(projection.matrix).encoding, plan) == MatmulKernel::kBlas &&
        run_blas(inputs, projection, inputs.slots == plan.tuned_tokens ? plan.algorithm : 0)) {
      continue;
    }
    const auto alike = std::find_if(launches.begin(), launches.end(), [&](const auto& launch) {
      return launch.size() < MatmulArguments::kMaxParts && are_alike(launch[0], projection);
    });
    (alike == launches.end() ? launches.emplace_back() : *alike).push_back(projection);
  }
  for (const std::vector<Projection>& alike : launches) {
    const Encoding encoding = on_gpu(alike[0].matrix).encoding;
    if (encoding.is_integer() && kernel_for(inputs, encoding, plan) != MatmulKernel::kVector) {
      run_tiles(inputs, alike, plan);
    } else {
      run_vector(inputs, alike, plan);
    }
  }
}

void Matmuls::run_vector(const MatmulInputs& inputs, std::span<const Projection> alike,
                         const GpuPlan& plan, const MatmulFinish& finish) {
  const GpuMatrix& first = on_gpu(alike[0].matrix);
  const bool one_token = takes_one_token(inputs, first.encoding);
  const int groups = slot_blocks(inputs, one_token ? 1 : kVectorTokens);
  int64_t rows = 0;
  for (const Projection& projection : alike) rows += projection.matrix->rows;
  const auto kernel = with_room_for(finish.route, vector_kernel(first.encoding, one_token));
  const int64_t resident_warps = int64_t{kVectorWarps} * queue_.resident_blocks(kernel);
  MatmulArguments task = arguments_for(inputs, first);
  task.split_shift =
      split_shift(plan, rows * groups / kWarpRows, resident_warps, first.layout.units);
  // Experts are not prefetched, because the routing is unknown until the earlier kernels have
  // ended. Without overlap, a prefetch would come just before the loads themselves.
  if (!inputs.is_routed() && queue_.overlaps()) {
    const int64_t rows_at_once = std::min(rows, kWarpRows * resident_warps >> task.split_shift);
    task.prefetch_bytes = prefetch_bytes(plan, queue_.gpu(), rows_at_once, first.layout.bytes);
  }
  task.finish = finish;
  if (finish != MatmulFinish{}) {
    task.counters = queue_.counters(int64_t{groups} * std::max(finish.gated.units, 1));
  }
  const int blocks = set_parts(alike, kWarpRows * kVectorWarps >> task.split_shift, task);
  queue_.launch(kernel, {blocks, groups}, task);
}

void Matmuls::run_tiles(const MatmulInputs& inputs, std::span<const Projection> alike,
                        const GpuPlan& plan) {
  const GpuMatrix& first = on_gpu(alike[0].matrix);
  const int tokens = inputs.is_grouped() ? inputs.routing.group_size : plan.tile_of(inputs.slots);
  const auto kernel = tile_kernel(first.encoding, tokens);
  MatmulArguments task = arguments_for(inputs, first);
  Index grid{slot_blocks(inputs, tokens), set_parts(alike, tile_rows(tokens), task)};
  const int64_t tiles = int64_t{grid.x} * grid.y;
  const int steps = divide_up(first.layout.units, kStepUnits);
  const int resident = queue_.resident_blocks(kernel);
  // A plan's parts are dropped where the tiles alone are several waves.
  grid.z = plan.parts > 0 && tiles * plan.parts <= int64_t{kMostWaves} * resident
               ? std::min(plan.parts, steps)
               : quickest_parts(tiles, resident, steps, kMaxRowParts);
  if (grid.z > 1) {
    task.counters = queue_.counters(tiles);
    task.partials = partials_.reserve(tiles * grid.z * tile_rows(tokens) * tokens / 4);
  }
  queue_.launch(kernel, grid, task);
}

bool Matmuls::run_blas(const MatmulInputs& inputs, const Projection& projection, int algorithm) {
  const GpuMatrix& matrix = on_gpu(projection.matrix);
  const int columns = matrix.padded_columns();
  const bool expands = !matrix.encoding.is_plain();
  // Slabs are multiples of 128 rows, so that each slab's outputs are as well aligned as the
  // first's.
  const int64_t affordable =
      round_up<int64_t>(kExpandedL2Multiple * queue_.gpu().l2_bytes / 2 / columns + 1, 128);
  const int slab_rows =
      expands ? static_cast<int>(std::min<int64_t>(matrix.rows, affordable)) : matrix.rows;
  uint16_t* expanded = expands ? expanded_.reserve(int64_t{slab_rows} * columns) : nullptr;
  const RowForm form = blas_form(matrix.encoding);
  const void* prepared = inputs.rows->in_form(form, columns);
  // A scale is on the GPU, and must not multiply the bias or what is accumulated to.
  const bool is_scaled = projection.scales != nullptr;
  float* products =
      is_scaled ? unscaled_.reserve(int64_t{inputs.slots} * matrix.rows) : projection.output;
  const bool accumulates = projection.accumulate || projection.bias != nullptr;
  const auto slab_from = [&](int row) {
    return BlasMatmul{.form = form,
                      .weights = expands ? static_cast<const void*>(expanded) : matrix.data,
                      .inputs = prepared,
                      .outputs = products + row,
                      .rows = std::min(slab_rows, matrix.rows - row),
                      .columns = columns,
                      .tokens = inputs.slots,
                      .output_stride = matrix.rows,
                      .accumulate = accumulates && !is_scaled,
                      .algorithm = algorithm};
  };
  for (int row = 0; row < matrix.rows; row += slab_rows) {
    if (!queue_.blas().can_run(slab_from(row))) return false;
  }
  if (projection.bias != nullptr) {
    write_rows(queue_, inputs.slots,
               {.values = projection.bias, .stride = 0, .columns = matrix.rows},
               {projection.output, projection.accumulate});
  }
  for (int row = 0; row < matrix.rows; row += slab_rows) {
    const BlasMatmul slab = slab_from(row);
    if (expands) {
      const auto kernel = expand_kernel(matrix.encoding);
      queue_.launch(kernel, {slab.rows, divide_up(columns / 8, kernel.threads)},
                    {matrix.data + int64_t{row} * matrix.layout.bytes, matrix.layout, expanded});
    }
    queue_.multiply(slab);
  }
  if (is_scaled) {
    RowArguments scaled = rows_of(products, matrix.rows);
    scaled.scale = projection.scales;
    write_rows(queue_, inputs.slots, scaled, {projection.output, accumulates});
  }
  return true;
}

int64_t matmul_workspace_bytes(const GpuFacts& gpu) {
  const int64_t partials = int64_t{kMostWaves} * gpu.multiprocessors * tile_rows(kWideTile) *
                           kWideTile * int64_t{sizeof(float)};
  const int64_t expanded = has_fast_blas(gpu) ? kExpandedL2Multiple * gpu.l2_bytes : 0;
  return int64_t{Blas::kWorkspaceBytes} + partials + expanded;
}

}  // namespace dyno::cuda
