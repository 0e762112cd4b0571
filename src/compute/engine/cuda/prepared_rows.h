#pragma once

#include "compute/engine/cuda/queue.h"

namespace dyno::cuda {

// The activations of some matmuls. Each form that is asked for is made once.
class PreparedRows {
 public:
  explicit PreparedRows(Queue& queue) : queue_(queue) {}

  // `source` says how the rows are computed, and has no outputs yet.
  void reset(const RowArguments& source, int rows);
  bool holds(const RowArguments& source, int rows) const {
    return source == source_ && rows == rows_;
  }

  const void* in_form(RowForm form, int padded_columns);
  // Makes the F32 form and the bytes in one launch. The rows must be whole units.
  void prepare_floats_and_bytes();
  // The caller's own kernel writes the bytes to the result. It has no packets if the rows are not
  // whole units.
  ByteRows claim_bytes();

 private:
  struct Form {
    Scratch<uint8_t> buffer;
    void* rows = nullptr;  // This is null until the current rows are in the buffer.
  };

  Form& form_of(RowForm form, int padded_columns);
  void* claim(RowForm form, int padded_columns);

  Queue& queue_;
  RowArguments source_;
  int rows_ = 0;
  std::map<std::pair<RowForm, int>, Form> forms_;
};

}  // namespace dyno::cuda
