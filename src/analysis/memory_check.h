#pragma once

#include <string>

#include "model/gguf/gguf_model.h"

namespace dyno {

// Why the model and a KV cache of `context` positions do not fit `free_bytes`; empty if they do.
std::string memory_shortfall(const GgufModel& model, TensorType kv_type, int64_t context,
                             int64_t free_bytes);

}  // namespace dyno
