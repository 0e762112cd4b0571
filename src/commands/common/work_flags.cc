#include "commands/common/work_flags.h"

#include <algorithm>

#include "base/os/environment.h"
#include "base/text.h"
#include "commands/commands.h"
#include "commands/common/flag_values.h"
#include "hardware/survey.h"

namespace dyno {
namespace {

constexpr int kMaxParallel = 256;

// A size of 0 leaves the test out.
std::optional<std::vector<int>> parse_sizes(std::string_view flag,
                                            const std::vector<std::string>& texts) {
  if (texts.empty()) return std::nullopt;
  std::vector<int> sizes = parse_count_list(flag, texts, 0, kMaxTokens);
  std::erase(sizes, 0);
  return sizes;
}

enum class TuningFlagMode { kDisabled, kCached, kStartup };

TuningFlagMode parse_tuning_mode(const std::optional<std::string>& text) {
  const std::string usual = environment_variable("LLM_DYNO_TUNING");
  const std::string mode = to_lower(trim(text.value_or(usual.empty() ? "startup" : usual)));
  if (mode == "disabled") return TuningFlagMode::kDisabled;
  if (mode == "cached") return TuningFlagMode::kCached;
  if (mode == "startup") return TuningFlagMode::kStartup;
  throw UsageError("there is no tuning mode '{}'. Use disabled, cached or startup.", mode);
}

}  // namespace

void WorkFlags::declare_tests(Command& command) {
  command.repeatable("-p,--n-prompt", "N,..", prompts,
                     "Prompt sizes, or ranges such as 64-512*2; 0 for none");
  command.repeatable("-n,--n-gen,--steps", "N,..", generations, "Tokens to generate; 0 for none");
  command.repeatable("-d,--n-depth", "N,..", depths, "Tokens already in the KV cache (default 0)");
  command.repeatable("-t,--threads", "N,..", threads,
                     "Threads, or 'all' for 1, 2, 4 and so on (default: one for each fast core)");
  command.option("--kv-type", "T", kv_type, kCacheTypeHelp);
}

void WorkFlags::declare(Command& command) {
  declare_tests(command);
  command.repeatable("--parallel", "N,..", parallels, "Sequences at once (default 1)");
  command.repeatable("--layout", "L,..", layouts, kLayoutHelp);
}

std::vector<LayoutMode> WorkFlags::layout_modes() const {
  std::vector<LayoutMode> modes;
  for (const std::string& text : layouts) {
    for (const std::string_view name : split(text, ',')) {
      const LayoutMode mode = parse_layout_mode(name);
      if (std::count(modes.begin(), modes.end(), mode) == 0) modes.push_back(mode);
    }
  }
  return modes;
}

BenchRequest WorkFlags::request() const {
  BenchRequest parsed;
  parsed.prompt_sizes = parse_sizes("-p", prompts);
  parsed.generation_sizes = parse_sizes("-n", generations);
  if (!depths.empty()) parsed.depths = parse_count_list("-d", depths, 0, kMaxTokens);
  if (threads == std::vector<std::string>{"all"}) {
    parsed.thread_counts = survey_machine().placement.telling_thread_counts();
  } else if (!threads.empty()) {
    parsed.thread_counts = parse_count_list("-t", threads, 1, kMaxThreads);
  }
  if (!parallels.empty()) {
    parsed.parallels = parse_count_list("--parallel", parallels, 1, kMaxParallel);
  }
  if (kv_type) parsed.kv_type = parse_cache_type(*kv_type);
  if (const std::vector<LayoutMode> modes = layout_modes(); !modes.empty()) {
    parsed.layout = modes.front();
  }
  return parsed;
}

void TuningFlags::declare(Command& command) {
  command.option(
      "--tuning", "MODE", mode,
      "Our kernels' plans: startup (default) measures missing ones first; cached; disabled");
  declare_folder(command);
}

void TuningFlags::declare_folder(Command& command) {
  command.option("--tuning-folder", "FOLDER", folder,
                 "Where profiles are kept (default: in the data folder)");
}

Path TuningFlags::profiles() const {
  if (parse_tuning_mode(mode) != TuningFlagMode::kDisabled) return profile_location();
  if (folder) throw UsageError("with tuning disabled, --tuning-folder would be ignored. Drop one.");
  return {};
}

Path TuningFlags::profile_location() const {
  if (!folder) return profile_folder();
  std::error_code ignored;
  const Path path = expand_home(*folder);
  if (path.empty() ||
      (std::filesystem::exists(path, ignored) && !std::filesystem::is_directory(path, ignored))) {
    throw UsageError("--tuning-folder needs a folder, and '{}' is not one.", *folder);
  }
  return std::filesystem::absolute(path);
}

bool TuningFlags::tunes_at_startup() const {
  return parse_tuning_mode(mode) == TuningFlagMode::kStartup;
}

}  // namespace dyno
