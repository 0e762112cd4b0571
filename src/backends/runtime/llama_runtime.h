#pragma once

#include "backends/runtime/runtime_process.h"

namespace dyno {

// The llama runtime that was compiled against the same headers as the llama.cpp in `folder`, an
// install prefix or a build folder. With no folder, the best one on the llama.cpp it was built
// for. Throws Unavailable, with the command that builds one.
Runtime choose_llama_runtime(const std::string& device, const std::string& folder);

// Why a llama runtime cannot run on the llama.cpp that it was built for; empty when it can.
std::string llama_mismatch(const Manifest& manifest);

}  // namespace dyno
