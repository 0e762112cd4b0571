#pragma once

#include <string>

#include "model/gguf/gguf_writer.h"

namespace dyno::test {

// Returns a tiny model of zeros that llama.cpp loads, in an architecture that synthetic models
// lack: lfm2 (short convolutions), deepseek2 (latent attention) or qwen3next (a gated delta net).
GgufWriter describe_odd_model(const std::string& architecture);

}  // namespace dyno::test
