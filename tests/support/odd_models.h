#pragma once

#include <string>

#include "model/gguf/gguf_writer.h"

namespace dyno::test {

// Tiny models of zeros, in architectures that synthetic models lack, as llama.cpp loads them:
// lfm2 (KV heads by layer), deepseek2 (latent attention) and qwen3next (linear attention between).
GgufWriter describe_odd_model(const std::string& architecture);

}  // namespace dyno::test
