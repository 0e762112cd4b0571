#pragma once

#include <string_view>

#include "model/arch/model_spec.h"
#include "model/gguf/gguf_model.h"

// What our own engine can run, judged from a header. The engine and the host both ask here, so the
// host can refuse a model without starting a runtime.
namespace dyno {

// Throws Unavailable for an architecture, a kind of layer, a weight type or a tensor that the
// engine does not know.
void require_engine_tensors(const GgufModel& model);

// Whether a tensor of this name has no bearing on the logits, so that the engine leaves it unread.
bool is_irrelevant_tensor(const ModelSpec& spec, std::string_view name);

// The CUDA attention kernels are compiled for heads of up to this size.
inline constexpr int kMaxCudaHeadSize = 512;

enum class EngineDevice { kCpu, kCuda };

// Makes the check above, and checks the header's keys and the limits of that device's kernels.
void require_engine_support(const GgufModel& model, EngineDevice device);

// Returns the spec of a model that the engine can run, in which every layer has an AttentionSpec
// or a delta net, and an FFN. Throws Unavailable for any other model, and Error for one that is
// damaged.
ModelSpec read_runnable_spec(const GgufModel& model);

}  // namespace dyno
