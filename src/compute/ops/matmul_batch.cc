#include "compute/ops/matmul_batch.h"

#include <algorithm>
#include <cstring>

namespace dyno::cpu {
namespace {

// The sums of the `up` operand follow these, kMaxTaskOutputs later.
float* results_in(uint8_t* scratch) {
  return reinterpret_cast<float*>(scratch + kMatmulScratchBytes);
}

float* output_of(const Matmul& matmul, const MatmulPart& part, int64_t token) {
  token += part.first_token;
  return part.first_row + (matmul.scattered_outputs == nullptr
                               ? matmul.outputs + token * matmul.weights.matrix->rows
                               : matmul.scattered_outputs[token]);
}

}  // namespace

// Every tile needs all of A * x, so that is computed first. B is then applied to each tile of the
// base matmul while the tile's outputs are still in cache.
void MatmulBatch::multiply_by_lora_a() {
  lora_tasks_.clear();
  size_t hidden_values = 0;
  for (Entry& entry : entries_) {
    for (Operand* operand : {&entry.matmul.weights, &entry.matmul.up}) {
      if (operand->matrix == nullptr || operand->matrix->rank == 0) continue;
      operand->lora_offset = hidden_values;
      hidden_values += static_cast<size_t>(entry.matmul.tokens) * operand->matrix->rank;
      for (int token = 0; token < entry.matmul.tokens; ++token) {
        lora_tasks_.push_back({operand, entry.matmul.expert, token});
      }
    }
  }
  if (hidden_values == 0) return;
  lora_hidden_.resize(hidden_values);
  workers_.pool().for_each(std::ssize(lora_tasks_), [&](int64_t task, int /*thread*/) {
    const auto [operand, expert, token] = lora_tasks_[task];
    const PackedMatrix& matrix = *operand->matrix;
    workers_.kernels().low_rank.multiply_a(
        matrix.lora_a_of(expert), matrix.rank, matrix.columns,
        reinterpret_cast<const float*>(operand->inputs[token] + matrix.float_input_offset()),
        &lora_hidden_[operand->lora_offset + int64_t{token} * matrix.rank]);
  });
}

void MatmulBatch::run(const CpuPlan& plan) {
  multiply_by_lora_a();
  workers_.reserve_scratch(kMatmulScratchBytes + 2 * kMaxTaskOutputs * int64_t{sizeof(float)});
  shapes_.clear();
  for (Entry& entry : entries_) {
    const Matmul& matmul = entry.matmul;
    entry.tiling = plan.tiling_for(*matmul.weights.matrix->kernels);
    shapes_.push_back({matmul.weights.matrix, matmul.up.matrix, matmul.expert, matmul.tokens,
                       entry.tiling.streamed_tokens});
  }
  division_.divide(shapes_, workers_.pool().layout(), plan);
  const auto tasks = static_cast<size_t>(division_.first_tasks().back());
  if (division_.cuts_columns() && partial_sums_.size() < tasks) {
    partial_sums_ = std::vector<PartialSums>(tasks);
  }
  workers_.pool().for_each_run_by_node(
      division_.first_tasks(), [&](int64_t first, int64_t end, int thread) {
        division_.for_each_part(first, end, [&](const MatmulPart& part) {
          if (part.end_slice == 0) return run_part(part, workers_.scratch(thread));
          run_some_columns(part, workers_.scratch(thread));
        });
      });
  forget();
}

void MatmulBatch::run_part(const MatmulPart& part, uint8_t* scratch) const {
  const Matmul& matmul = entries_[part.matmul].matmul;
  if (matmul.up.matrix == nullptr && matmul.scattered_outputs == nullptr &&
      matmul.weights.scales == nullptr) {
    const TokenRows<float> outputs{output_of(matmul, part, 0), matmul.weights.matrix->rows};
    multiply(matmul.weights, part, outputs, matmul.accumulate, scratch);
    return complete(matmul.weights, part, outputs);
  }
  float* results = results_in(scratch);
  multiply(matmul.weights, part, {results, part.rows}, false, scratch);
  if (matmul.up.matrix != nullptr) {
    multiply(matmul.up, part, {results + kMaxTaskOutputs, part.rows}, false, scratch);
  }
  store_results(part, results);
}

// The task that finishes a tile's last columns adds up the sums, so that needs no step of its own.
void MatmulBatch::run_some_columns(const MatmulPart& part, uint8_t* scratch) {
  const Matmul& matmul = entries_[part.matmul].matmul;
  const int operands = matmul.up.matrix == nullptr ? 1 : 2;
  int64_t first_task = part.task;
  while (division_.first_slice_of(first_task) > part.first_slice) --first_task;
  const auto sums_of = [&](int64_t task, int operand) {
    PartialSums& sums = partial_sums_[task];
    return task == first_task ? sums.of_first_columns[operand] : sums.of_later_columns[operand];
  };
  for (int operand = 0; operand < operands; ++operand) {
    multiply(operand == 0 ? matmul.weights : matmul.up, part,
             {sums_of(part.task, operand), part.rows}, false, scratch);
  }
  std::atomic<int>& finished = partial_sums_[first_task].finished_columns;
  const int columns = part.end_column - part.first_column;
  if (finished.fetch_add(columns) + columns < matmul.weights.matrix->columns) return;
  finished.store(0, std::memory_order_relaxed);

  const int count = part.tokens * part.rows;
  float* results = results_in(scratch);
  std::fill_n(results, count, 0.0F);
  std::fill_n(results + kMaxTaskOutputs, count, 0.0F);
  for (int64_t task = first_task, slice = part.first_slice; slice < part.end_slice; ++task) {
    const int64_t next = division_.first_slice_of(task + 1);
    for (int operand = 0; operand < operands && next > slice; ++operand) {
      workers_.kernels().row.add_scaled(results + int64_t{operand} * kMaxTaskOutputs,
                                        sums_of(task, operand), 1, count);
    }
    slice = next;
  }
  store_results(part, results);
}

void MatmulBatch::multiply(const Operand& operand, const MatmulPart& part, TokenRows<float> sums,
                           bool accumulate, uint8_t* scratch) const {
  const Entry& entry = entries_[part.matmul];
  const PackedMatrix& matrix = *operand.matrix;
  matrix.kernels->multiply({matrix.from(entry.matmul.expert, part.first_row, part.node), part.rows,
                            matrix.columns, operand.inputs + part.first_token, part.tokens,
                            sums.values, sums.stride, accumulate, scratch, entry.tiling,
                            part.first_column, part.end_column});
}

void MatmulBatch::complete(const Operand& operand, const MatmulPart& part,
                           TokenRows<float> sums) const {
  const int expert = entries_[part.matmul].matmul.expert;
  const PackedMatrix& matrix = *operand.matrix;
  const RowKernels& row_kernels = workers_.kernels().row;
  for (int64_t token = 0; token < part.tokens && operand.scales != nullptr; ++token) {
    row_kernels.scale(sums[token], operand.scales[expert], part.rows);
  }
  for (int64_t token = 0; token < part.tokens && matrix.rank > 0; ++token) {
    workers_.kernels().low_rank.accumulate_b(
        matrix.lora_b_from(expert, part.first_row), matrix.rank, part.rows,
        &lora_hidden_[operand.lora_offset + (part.first_token + token) * matrix.rank], sums[token]);
  }
  for (int64_t token = 0; token < part.tokens && operand.bias != nullptr; ++token) {
    row_kernels.add_scaled(
        sums[token], operand.bias + int64_t{expert} * matrix.rows + part.first_row, 1, part.rows);
  }
}

void MatmulBatch::store_results(const MatmulPart& part, float* results) const {
  const Matmul& matmul = entries_[part.matmul].matmul;
  const RowKernels& row_kernels = workers_.kernels().row;
  complete(matmul.weights, part, {results, part.rows});
  if (matmul.up.matrix != nullptr) {
    float* ups = results + kMaxTaskOutputs;
    complete(matmul.up, part, {ups, part.rows});
    row_kernels.gate(results, ups, part.tokens * part.rows, matmul.activation);
  }
  for (int64_t token = 0; token < part.tokens; ++token) {
    float* output = output_of(matmul, part, token);
    if (matmul.accumulate) {
      row_kernels.add_scaled(output, results + token * part.rows, 1, part.rows);
    } else {
      std::memcpy(output, results + token * part.rows, part.rows * sizeof(float));
    }
  }
}

}  // namespace dyno::cpu
