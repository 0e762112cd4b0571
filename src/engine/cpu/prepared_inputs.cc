#include "engine/cpu/prepared_inputs.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace dyno::cpu {
namespace {

// About two microseconds of work: less is not worth handing to another thread.
constexpr int kTaskValues = 16384;

}  // namespace

void PreparedInputs::reset(const Input& input) {
  input_ = input;
  forms_in_use_ = 0;
}

const uint8_t* const* PreparedInputs::rows_for(const PackedMatrix& matrix) {
  for (size_t index = 0; index < forms_in_use_; ++index) {
    if (forms_[index].prepare == matrix.kernels->prepare_input) return forms_[index].rows.data();
  }
  if (forms_in_use_ == forms_.size()) forms_.emplace_back();
  Form& form = forms_[forms_in_use_++];
  form.prepare = matrix.kernels->prepare_input;

  const int columns = matrix.columns;
  // An odd number of cache lines, so that the rows of a tile fall in different cache sets.
  const int64_t stride = round_up<int64_t>(matrix.kernels->input_bytes(columns), 64) | 64;
  form.memory.reserve(stride * input_.tokens);
  form.rows.resize(static_cast<size_t>(input_.tokens));
  for (int token = 0; token < input_.tokens; ++token) {
    form.rows[token] = form.memory.bytes() + token * stride;
  }
  workers_.reserve_scratch(columns * int64_t{sizeof(float)});
  const int64_t task_tokens = divide_up(kTaskValues, columns);
  workers_.pool().for_each(
      divide_up<int64_t>(input_.tokens, task_tokens), [&](int64_t task, int thread) {
        const int64_t end = std::min<int64_t>(input_.tokens, (task + 1) * task_tokens);
        for (int64_t token = task * task_tokens; token < end; ++token) {
          const float* values = input_.values + token * columns;
          if (input_.norm.weights != nullptr) {
            auto* normalized = reinterpret_cast<float*>(workers_.scratch(thread));
            workers_.kernels().row.rms_norm(values, input_.norm.weights, columns,
                                            input_.norm.epsilon, normalized);
            values = normalized;
          }
          form.prepare(values, columns, form.memory.bytes() + token * stride);
        }
      });
  return form.rows.data();
}

}  // namespace dyno::cpu
