#include "model/arch/family.h"

namespace dyno::families {

std::vector<Family> window_rules_only() {
  return {
      {.architecture = "qwen2moe", .windows = {.period = 1}},
      {.architecture = "granite", .windows = {.period = 1}},
      {.architecture = "phi3", .windows = {.period = 1}},
      {.architecture = "gemma2", .windows = {.period = 2, .default_window = 4096}},
      {.architecture = "gemma3n", .windows = {.period = 5}},
      {.architecture = "gptoss", .windows = {.period = 2}},
      {.architecture = "cohere2", .windows = {.period = 4}},
      {.architecture = "olmo2", .windows = {.period = 4}},
      {.architecture = "exaone4", .windows = {.period = 4}},
      {.architecture = "exaone-moe", .windows = {.period = 4, .default_window = 128}},
      {.architecture = "afmoe", .windows = {.period = 4}},
      {.architecture = "plamo3", .windows = {.period = 8}},
      {.architecture = "llama4", .windows = {.period = 4, .default_window = 8192}},
      {.architecture = "smallthinker", .windows = {.period = 4, .starts_full = true}},
  };
}

}  // namespace dyno::families
