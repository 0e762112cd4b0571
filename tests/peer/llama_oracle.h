#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/os/files.h"
#include "model/quant/tensor_type.h"

// These get reference answers from llama.cpp, through its public headers.
namespace dyno::test::oracle {

// The other calls throw if llama.cpp is not installed.
bool is_installed();

std::vector<std::vector<int>> tokenize(const Path& model, const std::vector<std::string>& texts);

// llama.cpp has two answers. Its own kernels quantize activations to 8 bits for quantized weights;
// BLAS, which takes large batches in a build that has it, does not.
enum class Kernels { kFastest, kOwn };

// Returns the logits of every position. `cache_type` is F32 or a quantized type.
std::vector<float> logits(const Path& model, std::span<const int> tokens,
                          Kernels kernels = Kernels::kFastest, const Path& adapter = {},
                          TensorType cache_type = TensorType::kF32);

// Returns what llama.cpp allocates for the KV cache and recurrent state, set up as llama-server.
double cache_bytes(const Path& model, int context);

// Whether this llama.cpp is new enough for the type.
bool has_type(TensorType type);

std::vector<float> dequantize(TensorType type, const uint8_t* stored, int64_t count);

}  // namespace dyno::test::oracle
