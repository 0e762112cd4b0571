#pragma once

#include <map>
#include <string>

#include "base/os/files.h"
#include "model/cost/model_layout.h"

// The host's side of the ggml plug-in.
namespace dyno {

// Verifies the plug-in's files, and gives the variables that make a llama.cpp program load it. An
// empty `profiles` means heuristic plans. Throws Unavailable if no plug-in is built.
std::map<std::string, std::string> plugin_variables(const Path& profiles,
                                                    int64_t weight_limit_bytes);

// Settles whether the plug-in widens weights, as a limit for ModelLayout. The user's variable
// decides, or else the memory that is free. A null `model` is one of unknown size.
int64_t settle_plugin_layout(const GgufModel* model, const CacheDemand& cache, int64_t free_bytes);

}  // namespace dyno
