#pragma once

#include "analysis/prediction/prediction.h"

// Which backend can run which model, and on which of a machine's devices.
namespace dyno {

// The devices that a backend would use. Our cuda engine takes one NVIDIA card.
Hardware devices_used_by(const EngineRecord& engine, const Hardware& hardware);

// Our cuda engine keeps a whole model on its card, where llama.cpp can leave a part on the CPU.
bool can_divide_model(const EngineRecord& engine);

// The reason, with a next step; empty if the backend can run the model as requested.
std::string why_backend_cannot_run(const EngineRecord& engine, const GgufModel& model,
                                   const Hardware& hardware, const PredictionRequest& request);

}  // namespace dyno
