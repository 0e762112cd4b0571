#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/os/files.h"
#include "model/quant/tensor_type.h"

// llama.cpp's answers, through its public headers.
namespace dyno::test::oracle {

// When it is not, the other calls throw.
bool is_installed();

std::vector<std::vector<int>> tokenize(const Path& model, const std::vector<std::string>& texts);

// llama.cpp has two answers. Its own kernels round inputs to 8 bits for quantized weights; BLAS,
// which takes large batches in a build that has it, does not.
enum class Kernels { kFastest, kOwn };

// Of every position.
std::vector<float> logits(const Path& model, std::span<const int> tokens,
                          Kernels kernels = Kernels::kFastest, const Path& adapter = {});

// What it allocates for the KV cache and any recurrent state, as llama-server would have it.
double cache_bytes(const Path& model, int context);

std::vector<float> dequantize(TensorType type, const uint8_t* stored, int64_t count);

}  // namespace dyno::test::oracle
