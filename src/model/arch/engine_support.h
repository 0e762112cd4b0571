#pragma once

#include "model/arch/model_spec.h"
#include "model/gguf/gguf_model.h"

// What our own engine can run, judged from a header. The engine and the host both ask here, so the
// host can refuse a model without starting a runtime.
namespace dyno {

// Throws Unavailable for an architecture, a kind of layer, a weight type or a tensor that the
// engine does not know.
void require_engine_tensors(const GgufModel& model);

// The CUDA attention kernels are compiled for heads of up to this size.
inline constexpr int kMaxCudaHeadSize = 256;

enum class EngineDevice { kCpu, kCuda };

// Makes the check above, and checks the RoPE scaling and the limits of that device's kernels.
void require_engine_support(const GgufModel& model, TensorType cache_type, EngineDevice device);

// Returns the spec of a model that the engine can run, in which every layer has an AttentionSpec
// and an FFN. Throws Unavailable for any other model, and Error for one that is damaged.
ModelSpec read_runnable_spec(const GgufModel& model);

}  // namespace dyno
