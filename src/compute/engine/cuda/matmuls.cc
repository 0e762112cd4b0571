#include "compute/engine/cuda/matmuls.h"

#include <bit>

#include "base/error.h"
#include "compute/engine/cuda/row_steps.h"

namespace dyno::cuda {
namespace {

// Quantized weights are expanded for cuBLASLt in slabs of about this many times the size of L2.
constexpr int64_t kExpandedL2Multiple = 4;

RowForm blas_form(Encoding encoding) {
  if (encoding.codes == Codes::kFloat32) return RowForm::kFloat32;
  // For quantized weights, BF16 activations are more precise than 8-bit ones, and cannot overflow
  // as F16 can.
  return encoding.codes == Codes::kFloat16 ? RowForm::kFloat16 : RowForm::kBfloat16;
}

int64_t prepared_row_bytes(RowForm form, int64_t columns) {
  if (form == RowForm::kBytes) return columns / 32 * 3 * int64_t{sizeof(Words)};
  return columns * (form == RowForm::kFloat32 ? 4 : 2);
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
  MatmulInputs hidden_inputs = inputs;
  hidden_inputs.rows = rows_of(hidden, rank);
  hidden_inputs.routing.slots_per_input = 1;
  const Projection by_b[] = {{matrix.lora_b.get(), nullptr, projection.output, true}};
  run_without_updates(hidden_inputs, by_b, {});
}

void Matmuls::run_without_updates(const MatmulInputs& inputs,
                                  std::span<const Projection> projections, const GpuPlan& plan) {
  prepared_.clear();
  std::vector<Projection> alike;
  for (const Projection& projection : projections) {
    const GpuMatrix& matrix = on_gpu(projection.matrix);
    if (!inputs.is_routed() && plan.wants_blas(inputs.slots, !matrix.encoding.is_plain()) &&
        run_blas(inputs, projection, inputs.slots == plan.tuned_tokens ? plan.algorithm : 0)) {
      continue;
    }
    if (!alike.empty() && (alike.size() == MatmulArguments::kMaxParts ||
                           on_gpu(alike[0].matrix).encoding != matrix.encoding ||
                           on_gpu(alike[0].matrix).layout != matrix.layout)) {
      run_vector(inputs, std::exchange(alike, {}), plan);
    }
    alike.push_back(projection);
  }
  if (!alike.empty()) run_vector(inputs, alike, plan);
}

const void* Matmuls::prepare(const MatmulInputs& inputs, RowForm form, int padded_columns) {
  RowArguments task = inputs.rows;
  if (form == RowForm::kFloat32 && task.norm.weights == nullptr && task.ups == nullptr &&
      task.stride == padded_columns &&
      reinterpret_cast<uintptr_t>(task.values) % sizeof(Words) == 0) {
    return task.values;
  }
  if (prepared_.contains(form)) return prepared_.at(form);
  const int rows = inputs.slots / inputs.routing.slots_per_input;
  task.form = form;
  task.padded_columns = padded_columns;
  task.outputs = buffers_.try_emplace(form, queue_.memory())
                     .first->second.reserve(rows * prepared_row_bytes(form, padded_columns));
  launch_rows(queue_, rows, task);
  queue_.end_of(Operation::kInputs);
  return prepared_[form] = task.outputs;
}

void Matmuls::run_vector(const MatmulInputs& inputs, std::span<const Projection> alike,
                         const GpuPlan& plan) {
  const GpuMatrix& first = on_gpu(alike[0].matrix);
  const RowForm form = first.encoding.is_integer() ? RowForm::kBytes : RowForm::kFloat32;
  if (inputs.slots * prepared_row_bytes(form, first.padded_columns()) / int64_t{sizeof(Words)} >
      INT_MAX) {
    throw Unavailable(
        "the vector kernel takes at most 32 GiB of inputs. Use fewer tokens at once.");
  }
  const bool one_token =
      inputs.routing.groups == nullptr && (inputs.is_routed() || inputs.slots == 1);
  const int plain_groups = one_token ? inputs.slots : divide_up(inputs.slots, kVectorTokens);
  const int groups = inputs.routing.groups != nullptr ? inputs.groups : plain_groups;
  int64_t rows = 0;
  for (const Projection& projection : alike) rows += projection.matrix->rows;
  const auto kernel = vector_kernel(first.encoding, one_token);
  const int64_t resident_warps =
      int64_t{kVectorWarps} * kernel.resident_blocks * queue_.gpu().multiprocessors;
  MatmulArguments task{.layout = first.layout,
                       .inputs = prepare(inputs, form, first.padded_columns()),
                       .slots = inputs.slots,
                       .routing = inputs.routing,
                       .split_shift = split_shift(plan, rows * groups / kWarpRows, resident_warps,
                                                  first.layout.units)};
  // Experts are not prefetched, because the routing is unknown until the earlier kernels have
  // ended.
  if (!inputs.is_routed()) {
    const int64_t rows_at_once = std::min(rows, kWarpRows * resident_warps >> task.split_shift);
    task.prefetch_bytes = prefetch_bytes(plan, queue_.gpu(), rows_at_once, first.layout.bytes);
  }
  int blocks = 0;
  MatmulPart* part = task.parts;
  for (const Projection& projection : alike) {
    const Matrix* matrix = projection.matrix;
    *part++ = {on_gpu(matrix).data, projection.bias, projection.output,
               matrix->rows,        blocks,          projection.accumulate};
    blocks += divide_up(matrix->rows, kWarpRows * kVectorWarps >> task.split_shift);
  }
  queue_.launch(kernel, {blocks, groups}, task);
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
  const void* prepared = prepare(inputs, form, columns);
  const auto slab_from = [&](int row) {
    return BlasMatmul{.form = form,
                      .weights = expands ? static_cast<const void*>(expanded) : matrix.data,
                      .inputs = prepared,
                      .outputs = projection.output + row,
                      .rows = std::min(slab_rows, matrix.rows - row),
                      .columns = columns,
                      .tokens = inputs.slots,
                      .output_stride = matrix.rows,
                      .accumulate = projection.accumulate || projection.bias != nullptr,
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
  return true;
}

}  // namespace dyno::cuda
