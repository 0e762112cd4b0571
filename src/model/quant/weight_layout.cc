#include "model/quant/weight_layout.h"

namespace dyno {

int64_t repacked_bytes(TensorType type, int64_t weights) {
  return stored_bytes(type, weights);
}

}  // namespace dyno
