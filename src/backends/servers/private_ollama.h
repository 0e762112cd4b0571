#pragma once

#include "backends/backend.h"
#include "base/reporter.h"

namespace dyno {

// Makes a backend that starts the `ollama` on PATH on a free loopback port, with a home folder that
// holds only a link to the model. It restarts whenever a workload needs other variables.
std::unique_ptr<Backend> make_private_ollama_backend(const BackendSpec& spec, Reporter& reporter);

}  // namespace dyno
