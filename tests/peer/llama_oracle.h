#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "model/tensor_type.h"

// llama.cpp's answers, through its public headers.
namespace dyno::test::oracle {

// When it is not, the other calls throw.
bool is_installed();

std::vector<std::vector<int>> tokenize(const Path& model, const std::vector<std::string>& texts);

// Of every position.
std::vector<float> logits(const Path& model, std::span<const int> tokens);

std::vector<float> dequantize(TensorType type, const uint8_t* stored, int64_t count);

}  // namespace dyno::test::oracle
