#pragma once

#include <cstdint>

#include "model/gguf_model.h"
#include "model/model_shape.h"
#include "model/operation.h"

namespace dyno {

// The least that any engine must do. An operation is a multiplication or an addition.
struct Work {
  double bytes = 0;
  double integer_operations = 0;  // On quantized data.
  double float_operations = 0;

  Work& operator+=(const Work& other);
  Work operator*(double factor) const;
};

// `count` multiply-adds on `bytes` of data of this type.
Work multiply_add(TensorType type, double bytes, double count);

Work total_of(const ByOperation<Work>& parts);

// One layer in so many attends to the whole cache; 0 where that is not known.
int full_attention_period(std::string_view architecture);

// What a model costs to run, counted tensor by tensor.
class CostModel {
 public:
  CostModel(const GgufModel& model, TensorType cache_type);

  // One pass over `tokens` new tokens after `depth` cached ones, with logits for the last.
  Work forward(int64_t tokens, double depth) const;

  // The average pass while `tokens` tokens are generated one by one.
  Work decode_step(int64_t tokens, int64_t depth) const;

  // The same two, in parts.
  ByOperation<Work> forward_parts(int64_t tokens, double depth) const;
  ByOperation<Work> decode_step_parts(int64_t tokens, int64_t depth, int sequences = 1) const;

  int64_t cache_bytes(int64_t positions) const;

 private:
  // Bytes are for a pass, operations for a token.
  ByOperation<Work> every_token_{};
  ByOperation<Work> last_token_only_{};
  Work each_position_;  // For each cached position that is attended to.
};

}  // namespace dyno
