#pragma once

#include <string>

#include "model/gguf/gguf_model.h"

namespace dyno {

// Explains why the model and a KV cache of `context` positions do not fit in `free_bytes`. The text
// is empty if they fit.
std::string memory_shortfall(const GgufModel& model, TensorType kv_type, int64_t context,
                             int64_t free_bytes);

}  // namespace dyno
