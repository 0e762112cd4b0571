#pragma once

#include <algorithm>
#include <string_view>

#include "backends/engine_settings.h"

namespace dyno::sweep {

// A setting of a plan, and how each kind of backend is told it.
struct SettingRule {
  enum class Kind { kCount, kSwitch, kText };

  std::string_view key;
  Kind kind;
  int least = 0;
  std::string_view flag{};       // llama-bench's.
  std::string_view long_flag{};  // Likewise.
  std::string_view column{};     // In its output.
  std::string_view
      unshown{};  // The value at which a table leaves that column out; empty to take any.
  std::string_view own_flag{};  // Of `llm-dyno bench`.
  bool lists_tests = false;     // Several values are tests of one cell, and not cells.
};

// For a setting that `tune` searches too, whose flags are known there.
constexpr SettingRule searched_rule(std::string_view key, SettingRule::Kind kind, int least,
                                    std::string_view column, std::string_view unshown = "",
                                    std::string_view own_flag = "") {
  const EngineSetting& setting =
      *std::find_if(std::begin(kEngineSettings), std::end(kEngineSettings),
                    [&](const EngineSetting& other) { return other.key == key; });
  return {key, kind, least, setting.flag, setting.long_flag, column, unshown, own_flag};
}

inline constexpr SettingRule kSettingRules[] = {
    {"prompt", SettingRule::Kind::kCount, 0, "-p", "--n-prompt", "", "", "-p", true},
    {"generate", SettingRule::Kind::kCount, 0, "-n", "--n-gen", "", "", "-n", true},
    {"depth", SettingRule::Kind::kCount, 0, "-d", "--n-depth", "", "", "-d"},
    {"repetitions", SettingRule::Kind::kCount, 1, "-r", "--repetitions", "", "", "-r"},
    searched_rule("threads", SettingRule::Kind::kCount, 1, "threads", "", "-t"),
    searched_rule("batch", SettingRule::Kind::kCount, 1, "n_batch", "2048"),
    searched_rule("ubatch", SettingRule::Kind::kCount, 1, "n_ubatch", "512"),
    searched_rule("gpu_layers", SettingRule::Kind::kCount, 0, "n_gpu_layers"),
    searched_rule("cpu_experts", SettingRule::Kind::kCount, 0, "n_cpu_moe", "0"),
    searched_rule("flash_attention", SettingRule::Kind::kSwitch, 0, "flash_attn", "0"),
    {"mmap", SettingRule::Kind::kSwitch, 0, "-mmp", "--mmap", "use_mmap"},
    searched_rule("kv_type", SettingRule::Kind::kText, 0, "kv_type", "f16", "--kv-type"),
    {"split_mode", SettingRule::Kind::kText, 0, "-sm", "--split-mode", "split_mode", "layer"},
    searched_rule("tensor_split", SettingRule::Kind::kText, 0, "tensor_split", "0"),
    {"devices", SettingRule::Kind::kText, 0, "-dev", "--device", "devices", "auto"},
    {"deadline_secs", SettingRule::Kind::kCount, 1},
};

}  // namespace dyno::sweep
