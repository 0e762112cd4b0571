#pragma once

#include <map>
#include <string>

#include "base/os/files.h"

// The host's side of the ggml plug-in.
namespace dyno {

// The environment in which a llama.cpp program loads it, after a check of its files. `profiles` is
// empty for heuristic plans. Throws Unavailable if none is built.
std::map<std::string, std::string> plugin_variables(const Path& profiles);

}  // namespace dyno
