#pragma once

#include "backends/backend.h"

namespace dyno {

// An Ollama of our own, from the `ollama` on PATH: on a free loopback port, with a home that holds
// only a link to the model. It starts again whenever a workload needs other variables.
std::unique_ptr<Backend> make_private_ollama_backend(const BackendSpec& spec = {"ollama"});

}  // namespace dyno
