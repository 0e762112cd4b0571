#pragma once

#include "analysis/prediction.h"

// Which backend can run which model, and on which of a machine's devices.
namespace dyno {

// The devices that a backend would use. Our cuda engine takes one NVIDIA card.
Rig devices_used_by(const EngineRecord& engine, const Rig& rig);

// Our cuda engine keeps a whole model on its card, where llama.cpp can leave a part on the CPU.
bool can_divide_model(const EngineRecord& engine);

// The reason, with a next step; empty if the backend can run the model as requested.
std::string why_backend_cannot_run(const EngineRecord& engine, const GgufModel& model,
                                   const Rig& rig, const PredictionRequest& request);

}  // namespace dyno
