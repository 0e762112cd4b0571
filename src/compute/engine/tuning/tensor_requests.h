#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compute/engine/weight_loader.h"
#include "dyno/plans.h"
#include "model/gguf/gguf_model.h"

// These work out tuning requests from tensors alone, because the plug-in never sees a header and
// serves architectures that our engine lacks. For a model that the engine runs they equal the
// engine's own requests, so one tuning profile serves both. The exceptions are a shared expert and
// the matrices of embeddings by layer, for which the engine has no request of their own.
namespace dyno {

// Returns the one-token request of the matmul that the named matrix is part of, or nothing for a
// tensor that is no matrix. `tensors` holds the model's tensors by name.
std::optional<Request> request_for(std::string_view name,
                                   const std::map<std::string, Tensor>& tensors,
                                   const LayoutChooser& choose_layout = {});

// Returns each distinct matmul of one pass, the heaviest first.
std::vector<Request> matmul_requests(const GgufModel& model, Phase phase, int tokens,
                                     const LayoutChooser& choose_layout = {});

}  // namespace dyno
