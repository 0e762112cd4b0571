#pragma once

#include <cstdint>

#include "model/arch/model_spec.h"
#include "model/cost/operation.h"
#include "model/quant/tensor_type.h"

namespace dyno {

// What one layer keeps of earlier tokens, as llama.cpp stores it, and what attending to them takes.
class MixerCost {
 public:
  MixerCost() = default;
  explicit MixerCost(const LayerSpec& layer);

  Operation operation() const {
    return attention_.heads == 0 && state_bytes_ > 0 ? Operation::kRecurrence
                                                     : Operation::kAttention;
  }
  const AttentionDimensions& attention() const { return attention_; }

  // Returns the size of the KV cache and of any recurrent state, for a context of this length.
  int64_t cache_bytes(TensorType cache_type, int64_t context) const;

  // Returns the bytes read, and the multiply-adds done, for `tokens` new tokens after `depth`
  // cached ones. The projections are not included, since they are counted with their tensors.
  double bytes_read(TensorType cache_type, double tokens, double depth) const;
  double multiply_adds(double tokens, double depth) const;

 private:
  double position_bytes(TensorType cache_type) const;
  double window_or_all(double positions) const {
    return attention_.window > 0 ? attention_.window : positions;
  }

  AttentionDimensions attention_{};  // Its sizes are zero in a layer that does not attend.
  bool caches_values_ = true;
  int64_t state_bytes_ = 0;
  double state_multiply_adds_ = 0;  // This is for one token.
};

}  // namespace dyno
