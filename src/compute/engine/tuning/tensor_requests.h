#pragma once

#include <optional>

#include "dyno/plans.h"
#include "model/gguf/gguf_model.h"

// Tuning requests from a model's tensors alone, so that the plug-in gets plans for architectures
// that our engine lacks. For those that it has, they are the requests that the engine makes.
namespace dyno {

// The one-token request of the step that the matrix of this name is part of. `tensors` holds the
// model's others by name. Nothing for a tensor that is no matrix.
std::optional<Request> request_for(std::string_view name,
                                   const std::map<std::string, Tensor>& tensors);

// The matmuls of one pass, once each, the heaviest first.
std::vector<Request> matmul_requests(const GgufModel& model, Phase phase, int tokens);

}  // namespace dyno
