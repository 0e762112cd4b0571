#pragma once

#include <string_view>

#include "model/arch/model_shape.h"
#include "model/gguf/gguf_model.h"

// What our own engine can run, judged from a header. The engine and the host both ask here.
namespace dyno {

struct EngineFamily {
  std::string_view architecture;
  bool rotates_halves = true;        // RoPE pairs the two halves of a head, not adjacent values.
  bool normalizes_heads = false;     // Queries and keys have norms of their own.
  bool normalizes_branches = false;  // So do the outputs of attention and the feed-forward.
  bool has_sinks = false;
  const char* feed_forward_norm = "ffn_norm";  // The tensor's name.
};

// Throws Unavailable for an architecture that the engine lacks.
const EngineFamily& require_engine_family(std::string_view architecture);

// Throws Unavailable for a weight type or a tensor that the engine does not know.
void require_engine_tensors(const GgufModel& model, const ModelShape& shape);

enum class EngineDevice { kCpu, kCuda };

// Makes the checks above, and those that the engine makes as it loads a model onto that device.
void require_engine_support(const GgufModel& model, TensorType cache_type, EngineDevice device);

}  // namespace dyno
