#pragma once

#include <string_view>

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

inline constexpr SettingRule kSettingRules[] = {
    {"prompt", SettingRule::Kind::kCount, 0, "-p", "--n-prompt", "", "", "-p", true},
    {"generate", SettingRule::Kind::kCount, 0, "-n", "--n-gen", "", "", "-n", true},
    {"depth", SettingRule::Kind::kCount, 0, "-d", "--n-depth", "", "", "-d"},
    {"repetitions", SettingRule::Kind::kCount, 1, "-r", "--repetitions", "", "", "-r"},
    {"threads", SettingRule::Kind::kCount, 1, "-t", "--threads", "threads", "", "-t"},
    {"batch", SettingRule::Kind::kCount, 1, "-b", "--batch-size", "n_batch", "2048"},
    {"ubatch", SettingRule::Kind::kCount, 1, "-ub", "--ubatch-size", "n_ubatch", "512"},
    {"gpu_layers", SettingRule::Kind::kCount, 0, "-ngl", "--n-gpu-layers", "n_gpu_layers"},
    {"cpu_experts", SettingRule::Kind::kCount, 0, "-ncmoe", "--n-cpu-moe", "n_cpu_moe", "0"},
    {"flash_attention", SettingRule::Kind::kSwitch, 0, "-fa", "--flash-attn", "flash_attn", "0"},
    {"mmap", SettingRule::Kind::kSwitch, 0, "-mmp", "--mmap", "use_mmap"},
    {"kv_type", SettingRule::Kind::kText, 0, "-ctk", "--cache-type-k", "kv_type", "f16",
     "--kv-type"},
    {"split_mode", SettingRule::Kind::kText, 0, "-sm", "--split-mode", "split_mode", "layer"},
    {"tensor_split", SettingRule::Kind::kText, 0, "-ts", "--tensor-split", "tensor_split", "0"},
    {"devices", SettingRule::Kind::kText, 0, "-dev", "--device", "devices", "auto"},
    {"deadline_secs", SettingRule::Kind::kCount, 1},
};

}  // namespace dyno::sweep
