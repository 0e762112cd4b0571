#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/os/files.h"

// The settings of llama.cpp and Ollama that `tune` searches, and how each program is told them.
namespace dyno {

// By the keys of a sweep's plan, and "cpu_mask". What is absent is left to the engine.
using EngineSettings = std::map<std::string, std::string>;

struct EngineSetting {
  const char* key;
  const char* flag;  // Of llama-bench and llama-server.
  const char* long_flag;
  const char* ollama_option = nullptr;
  const char* ollama_variable = nullptr;
};

inline constexpr EngineSetting kEngineSettings[] = {
    {"threads", "-t", "--threads", "num_thread"},
    {"cpu_mask", "-C", "--cpu-mask"},
    {"batch", "-b", "--batch-size"},
    {"ubatch", "-ub", "--ubatch-size", "num_batch"},
    {"flash_attention", "-fa", "--flash-attn", nullptr, "OLLAMA_FLASH_ATTENTION"},
    {"gpu_layers", "-ngl", "--n-gpu-layers", "num_gpu"},
    {"cpu_experts", "-ncmoe", "--n-cpu-moe"},
    {"tensor_split", "-ts", "--tensor-split"},
    {"kv_type", "-ctk", "--cache-type-k", nullptr, "OLLAMA_KV_CACHE_TYPE"}};

// Words for llama-server, or for a llama-bench whose -fa takes 0 and 1 unless it `spells_switches`.
enum class LlamaProgram { kServer, kBench };
std::vector<std::string> llama_flags(const EngineSettings& settings, LlamaProgram program,
                                     bool spells_switches = true);

std::map<std::string, std::string> ollama_variables(const EngineSettings& settings);

}  // namespace dyno
