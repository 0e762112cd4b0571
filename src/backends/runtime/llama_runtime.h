#pragma once

#include "backends/runtime/runtime_process.h"

namespace dyno {

// Finds the llama runtime that was compiled against the same headers as the llama.cpp in `folder`,
// which is an install prefix or a build folder. With no folder, it takes the best runtime and the
// llama.cpp that it was built for. Throws Unavailable, with the command that builds one.
Runtime choose_llama_runtime(const std::string& device, const std::string& folder);

// Says why a llama runtime cannot run on the llama.cpp that it was built for. It is empty if it
// can.
std::string llama_mismatch(const Manifest& manifest);

}  // namespace dyno
