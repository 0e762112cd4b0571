#include "compute/engine/cuda/prepared_rows.h"

#include "base/error.h"
#include "compute/engine/cuda/row_steps.h"

namespace dyno::cuda {
namespace {

// The matmul kernels count packets of activations in an int.
void require_countable(int64_t bytes) {
  if (bytes / int64_t{sizeof(Words)} > INT_MAX) {
    throw Unavailable("a matmul takes at most 32 GiB of inputs. Use fewer tokens at once.");
  }
}

int64_t prepared_row_bytes(RowForm form, int64_t columns) {
  if (form == RowForm::kBytes) return columns / 32 * 3 * int64_t{sizeof(Words)};
  return columns * (form == RowForm::kFloat32 ? 4 : 2);
}

}  // namespace

void PreparedRows::reset(const RowArguments& source, int rows) {
  source_ = source;
  rows_ = rows;
  for (auto& [key, form] : forms_) form.rows = nullptr;
}

PreparedRows::Form& PreparedRows::form_of(RowForm form, int padded_columns) {
  return forms_.try_emplace({form, padded_columns}, Form{Scratch<uint8_t>(queue_.memory())})
      .first->second;
}

void* PreparedRows::claim(RowForm form, int padded_columns) {
  const int64_t bytes = rows_ * prepared_row_bytes(form, padded_columns);
  require_countable(bytes);
  Form& own = form_of(form, padded_columns);
  return own.rows = own.buffer.reserve(bytes);
}

ByteRows PreparedRows::claim_bytes() {
  if (source_.columns % 32 != 0) return {};
  return {static_cast<Words*>(claim(RowForm::kBytes, source_.columns)), source_.columns / 32};
}

const void* PreparedRows::in_form(RowForm form, int padded_columns) {
  RowArguments task = source_;
  if (form == RowForm::kFloat32 && task == rows_of(task.values, padded_columns) &&
      reinterpret_cast<uintptr_t>(task.values) % sizeof(Words) == 0) {
    require_countable(rows_ * prepared_row_bytes(form, padded_columns));
    return task.values;
  }
  if (const void* ready = form_of(form, padded_columns).rows) return ready;
  task.padded_columns = padded_columns;
  if (form == RowForm::kBytes) {
    task.bytes = claim_bytes();
  } else {
    task.form = form;
    task.outputs = claim(form, padded_columns);
    task.output_stride = padded_columns;
  }
  launch_rows(queue_, rows_, task);
  queue_.end_of(Operation::kInputs);
  return form_of(form, padded_columns).rows;
}

void PreparedRows::prepare_floats_and_bytes() {
  RowArguments task = source_;
  task.bytes = claim_bytes();
  write_rows(queue_, rows_, task, {static_cast<float*>(claim(RowForm::kFloat32, task.columns))});
  queue_.end_of(Operation::kInputs);
}

}  // namespace dyno::cuda
