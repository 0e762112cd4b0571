#include "backends/llama_bench/dialect.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

// llama-bench runs its default size unless it is given 0.
std::string size_list(const std::vector<int>& sizes) {
  std::vector<std::string> words(sizes.size());
  std::transform(sizes.begin(), sizes.end(), words.begin(),
                 [](int size) { return std::to_string(size); });
  return sizes.empty() ? "0" : join(words, ",");
}

std::string model_argument(const Path& model) {
  if (model.string().find(',') == std::string::npos) return model.string();
  throw Unavailable(
      "llama-bench reads the comma in {} as a list of models. Rename it, or link to it.",
      model.string());
}

[[noreturn]] void throw_missing_flag(std::string_view flag, std::string_view key) {
  throw Unavailable(
      "this llama-bench has no {} flag, so it cannot be given the setting '{}'. Use a build that "
      "has.",
      flag, key);
}

// ik_llama.cpp has no -d. With -gp it times decode after an untimed prompt, and it times a prompt
// only from an empty cache.
std::vector<std::string> depths_as_prompts(const LlamaBenchJob& job) {
  const bool has_shallow = std::count(job.depths.begin(), job.depths.end(), 0) > 0;
  if (!has_shallow && job.generation_sizes.empty()) {
    throw Unavailable(
        "this llama-bench cannot time a prompt at a depth. Give -n, or leave out -d.");
  }
  std::vector<std::string> words{"-p", has_shallow ? size_list(job.prompt_sizes) : "0", "-n",
                                 has_shallow ? size_list(job.generation_sizes) : "0"};
  for (const int depth : job.depths) {
    for (const int size : depth == 0 ? std::vector<int>() : job.generation_sizes) {
      words.insert(words.end(), {"-gp", fmt::format("{},{}", depth, size)});
    }
  }
  return words;
}

}  // namespace

LlamaBenchDialect LlamaBenchDialect::recent() {
  return LlamaBenchDialect(
      "-o jsonl\n-oe\n-d\n-t\n-b\n-ub\n-ngl\n-ncmoe\n-fa on|off\n-lm\n-ctk\n-sm\n-ts\n-dev\n");
}

std::string_view LlamaBenchDialect::line_of(std::string_view flag) const {
  for (const std::string_view line : split(help_, '\n')) {
    const std::string_view text = trim(line);
    if (text.substr(0, text.find_first_of(", ")) == flag) return text;
  }
  return {};
}

bool LlamaBenchDialect::offers(std::string_view flag, std::string_view choice) const {
  return line_of(flag).find(choice) != std::string_view::npos;
}

bool LlamaBenchDialect::takes(const EngineSetting& setting) const {
  return has_flag(setting.flag) || has_flag(setting.long_flag);
}

bool LlamaBenchDialect::has_rpc() const {
  return help_.find("--rpc") != std::string::npos;
}

bool LlamaBenchDialect::lists_devices() const {
  return help_.find("--list-devices") != std::string::npos;
}

bool LlamaBenchDialect::can_time(const SpeedTest& test) const {
  return !test.is_prefill() || test.depth == 0 || has_flag("-d");
}

std::vector<std::string> LlamaBenchDialect::fit_flags(int64_t margin_mebibytes) const {
  if (has_flag("-fitt")) return {"-fitt", std::to_string(margin_mebibytes)};
  if (has_flag("--fit")) return {"--fit", "1"};  // This is ik_llama.cpp's spelling.
  return {};
}

std::vector<std::string> LlamaBenchDialect::test_arguments(const LlamaBenchJob& job) const {
  std::vector<std::string> words{"-p", size_list(job.prompt_sizes), "-n",
                                 size_list(job.generation_sizes)};
  if (job.depths == std::vector{0}) return words;
  if (!has_flag("-d")) {
    if (has_flag("-gp")) return depths_as_prompts(job);
    throw_missing_flag("-d", setting_name::kDepth);
  }
  words.insert(words.end(), {"-d", size_list(job.depths)});
  return words;
}

std::vector<FlagValue> LlamaBenchDialect::spell(const EngineSetting& setting,
                                                const std::string& value) const {
  const std::string_view key = setting.key;
  if (key == setting_name::kMmap && !takes(setting) && has_flag("-lm")) {
    return {{"-lm", "-lm", value == "1" ? "mmap" : "none"}};
  }
  // Every build has -t, even one whose help could not be read.
  if (!takes(setting) && key != setting_name::kThreads) throw_missing_flag(setting.flag, key);
  std::vector<FlagValue> flags = flags_of(setting, value);
  if (setting.type == EngineSetting::Type::kSwitch && parse_integer(value) &&
      offers(setting.flag, "on|off")) {
    flags.front().value = value == "1" ? "on" : "off";
  }
  // ik_llama.cpp has only the long form of some flags.
  if (!has_flag(setting.flag) && has_flag(setting.long_flag)) {
    flags.front().flag = setting.long_flag;
  }
  return flags;
}

std::vector<std::string> LlamaBenchDialect::arguments(const LlamaBenchJob& job,
                                                      const std::vector<std::string>& flags) const {
  std::vector<std::string> words;
  const auto add = [&](const std::vector<std::string>& more) {
    words.insert(words.end(), more.begin(), more.end());
  };
  const auto is_given = [&](const FlagValue& ours) {
    return std::any_of(flags.begin(), flags.end(), [&](const std::string& flag) {
      return flag == ours.flag || flag == ours.long_flag;
    });
  };
  // The workers' devices can be named only after --rpc.
  if (!job.rpc_endpoints.empty()) add({"--rpc", join(job.rpc_endpoints, ",")});
  add({"-m", model_argument(job.model)});
  add(test_arguments(job));
  if (job.repetitions) add({"-r", std::to_string(*job.repetitions)});
  for (const EngineSetting& setting : kEngineSettings) {
    const auto value = job.settings.find(setting.key);
    if (value == job.settings.end() || setting.describes_work() || setting.is_ours_alone()) {
      continue;
    }
    for (const FlagValue& spelled : spell(setting, value->second)) {
      if (!is_given(spelled)) add({spelled.flag, spelled.value});
    }
  }
  const char* json = offers("-o", "jsonl") ? "jsonl" : "json";
  if (job.output == LlamaBenchJob::Output::kJson) {
    add({"-o", json});
  } else if (prints_table_beside_json()) {
    add({"-o", json, "-oe", "md"});
  }
  return words;
}

}  // namespace dyno
