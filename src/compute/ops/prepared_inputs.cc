#include "compute/ops/prepared_inputs.h"

#include <algorithm>

#include "compute/ops/row_steps.h"

namespace dyno::cpu {

void PreparedInputs::reset(const Input& input) {
  input_ = input;
  scattered_ = {};
  forms_in_use_ = 0;
}

void PreparedInputs::reset(std::span<const float* const> tokens) {
  reset({nullptr, static_cast<int>(tokens.size())});
  scattered_ = tokens;
}

const uint8_t* const* PreparedInputs::rows_for(const PackedMatrix& matrix) {
  const bool keeps_floats = matrix.rank > 0;
  for (size_t index = 0; index < forms_in_use_; ++index) {
    const Form& form = forms_[index];
    if (form.prepare == matrix.kernels->prepare_input && form.keeps_floats == keeps_floats) {
      return form.rows.data();
    }
  }
  if (forms_in_use_ == forms_.size()) forms_.emplace_back();
  Form& form = forms_[forms_in_use_++];
  form.prepare = matrix.kernels->prepare_input;
  form.keeps_floats = keeps_floats;

  const int columns = matrix.columns;
  const int64_t float_offset = matrix.float_input_offset();
  const int64_t float_bytes = columns * int64_t{sizeof(float)};
  // The stride is an odd number of cache lines, so that a tile's rows fall in different cache sets.
  const int64_t stride =
      round_up<int64_t>(float_offset + (keeps_floats ? float_bytes : 0), 64) | 64;
  form.memory.reserve(stride * input_.tokens);
  form.rows.resize(static_cast<size_t>(input_.tokens));
  for (int token = 0; token < input_.tokens; ++token) {
    form.rows[token] = form.memory.bytes() + token * stride;
  }
  workers_.reserve_scratch(float_bytes);
  const auto prepare = [&](int64_t token, int first, int count, int thread) {
    const float* values = scattered_.empty() ? input_.values + token * columns : scattered_[token];
    if (input_.norm.weights != nullptr) {
      auto* normalized = reinterpret_cast<float*>(workers_.scratch(thread));
      normalize_row(workers_.kernels().row, input_.norm, values, columns, normalized);
      values = normalized;
    }
    uint8_t* row = form.memory.bytes() + token * stride;
    form.prepare(values + first, count, row + matrix.kernels->input_bytes(first));
    if (keeps_floats) {
      std::copy_n(values + first, count, reinterpret_cast<float*>(row + float_offset) + first);
    }
  };
  // Each range of a row repeats its norm, which pays only while threads are idle.
  if (input_.norm.weights != nullptr && 2 * input_.tokens > workers_.pool().size()) {
    for_each_token(workers_, input_.tokens, columns,
                   [&](int64_t token, int thread) { prepare(token, 0, columns, thread); });
  } else {
    for_each_column_range(workers_, input_.tokens, columns, columns, prepare);
  }
  workers_.end_of(Operation::kInputs);
  return form.rows.data();
}

}  // namespace dyno::cpu
