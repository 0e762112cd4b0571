#pragma once

#include <string_view>

#include "model/arch/model_spec.h"
#include "model/gguf/gguf_model.h"

// What our own engine can run, judged from a header. The engine and the host both ask here, so the
// host can refuse a model without starting a runtime.
namespace dyno {

// Throws Unavailable for an architecture that the engine lacks.
void require_engine_family(std::string_view architecture);

// Throws Unavailable for a kind of layer, a weight type or a tensor that the engine does not know.
void require_engine_tensors(const GgufModel& model, const ModelShape& shape);

enum class EngineDevice { kCpu, kCuda };

// Makes the checks above, and checks the RoPE scaling and the limits of that device's kernels.
void require_engine_support(const GgufModel& model, TensorType cache_type, EngineDevice device);

// Returns the spec of a model that the engine can run, in which every layer has an AttentionSpec
// and an FFN. Throws Unavailable for any other model, and Error for one that is damaged.
ModelSpec read_architecture(const GgufModel& model);

}  // namespace dyno
