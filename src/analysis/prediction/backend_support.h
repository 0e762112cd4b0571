#pragma once

#include <string>

#include "analysis/prediction/prediction.h"
#include "backends/spec.h"

// These functions say which backend can run which model, and on which of a machine's devices.
namespace dyno {

// Leaves out the devices that a backend would not use. Our CUDA engine takes one NVIDIA card.
Hardware devices_used_by(const BackendSpec& backend, const Hardware& hardware);

// Gives the reason with a next step, or an empty string if the backend can run the model as asked.
std::string why_backend_cannot_run(const BackendSpec& backend, const GgufModel& model,
                                   const Hardware& hardware, const PredictionRequest& request);

}  // namespace dyno
