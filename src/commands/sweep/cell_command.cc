#include "commands/sweep/cell_command.h"

#include <algorithm>

#include "backends/llama_bench/command.h"
#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"
#include "commands/sweep/settings.h"
#include "measure/machine_lock.h"

namespace dyno::sweep {
namespace {

class LlamaBenchFlags {
 public:
  LlamaBenchFlags(std::string_view help, const Words& given) : help_(help), given_(given) {}

  void add(std::string_view flag, const std::string& value, std::string_view what) {
    if (!offers(flag, "")) {
      throw Unavailable(
          "this llama-bench has no {} flag, so it cannot be given {}. Use a build that has.", flag,
          what);
    }
    words.insert(words.end(), {std::string(flag), value});
  }

  void add_setting(const SettingRule& rule, const std::string& value) {
    const std::string what = fmt::format("the setting '{}'", rule.key);
    if (rule.key == "mmap" && !offers(rule.flag, "") && offers("-lm", "")) {
      return add("-lm", value == "1" ? "mmap" : "none", what);
    }
    if (rule.key == "flash_attention" && offers(rule.flag, "on|off")) {
      return add(rule.flag, value == "1" ? "on" : "off", what);
    }
    if (rule.key == "depth" && value == "0") return;
    const std::string_view spelled = flag_in_help(help_, rule.flag, rule.long_flag);
    add(spelled.empty() ? rule.flag : spelled, value, what);
    const auto is_given = [&](const char* flag) {
      return std::count(given_.begin(), given_.end(), flag) > 0;
    };
    if (rule.key == "kv_type" && !is_given("-ctv") && !is_given("--cache-type-v")) {
      add("-ctv", value, what);
    }
  }

  // Rows as JSON, for their samples; and the usual table on standard error, for the log.
  void add_output() {
    if (offers("-oe", "")) {
      words.insert(words.end(), {"-o", offers("-o", "jsonl") ? "jsonl" : "json", "-oe", "md"});
    }
  }

  Words words;

 private:
  bool offers(std::string_view flag, std::string_view choice) const {
    const std::string_view line = help_line(help_, flag);
    return !line.empty() && line.find(choice) != std::string_view::npos;
  }

  std::string_view help_;
  const Words& given_;  // The environment's own flags.
};

Words llama_bench_arguments(const Cell& cell, std::string_view help, const Words& endpoints) {
  LlamaBenchFlags flags(help, cell.environment->flags);
  // First, since the workers' devices can be named only after it.
  if (!endpoints.empty()) flags.words = {"--rpc", join(endpoints, ",")};
  flags.words.insert(flags.words.end(), {"-m", llama_bench_model_path(cell.model->path)});
  for (const SettingRule& rule : kSettingRules) {
    const auto value = cell.settings.find(std::string(rule.key));
    if (value != cell.settings.end() && !rule.flag.empty()) flags.add_setting(rule, value->second);
  }
  flags.add_output();
  return flags.words;
}

Words own_bench_arguments(const Cell& cell) {
  Words words{"bench", cell.model->argument, "--backend", cell.environment->backend, "--json"};
  for (const SettingRule& rule : kSettingRules) {
    const auto value = cell.settings.find(std::string(rule.key));
    if (value == cell.settings.end()) continue;
    if (!rule.own_flag.empty()) {
      words.insert(words.end(), {std::string(rule.own_flag), value->second});
    }
    // A setting that all cells share is llama-bench's business, but a swept one names the row.
    const bool is_swept =
        std::any_of(cell.name.parts.begin(), cell.name.parts.end(),
                    [&](const std::string& part) { return part.starts_with(value->first + "-"); });
    if (is_swept && rule.own_flag.empty()) {
      throw Unavailable(
          "only llama-bench has the setting '{}'. Sweep it in those environments alone.", rule.key);
    }
  }
  return words;
}

}  // namespace

Words unused_settings(const Cell& cell) {
  Words keys;
  for (const SettingRule& rule : kSettingRules) {
    const bool is_for_llama_bench = rule.own_flag.empty() && !rule.flag.empty();
    if (is_for_llama_bench && !cell.environment->is_llama_bench() &&
        cell.settings.contains(std::string(rule.key))) {
      keys.emplace_back(rule.key);
    }
  }
  return keys;
}

std::string_view assumed_help() {
  return "-o jsonl\n-oe\n-p\n-n\n-d\n-r\n-t\n-b\n-ub\n-ngl\n-ncmoe\n-fa "
         "on|off\n-lm\n-ctk\n-ctv\n-sm\n-ts\n-dev\n";
}

ProcessCommand environment_command(const Environment& environment, const std::string& program,
                                   const Words& arguments) {
  Words words{program};
  if (environment.is_llama_bench() && is_llama_app(program)) words.emplace_back("bench");
  words.insert(words.end(), arguments.begin(), arguments.end());
  Supervision supervision{environment.variables};
  supervision.variables.emplace("LC_ALL", "C");  // Or some builds print decimal commas.
  if (!environment.is_llama_bench()) supervision.variables[kLockHeldVariable] = "1";
  return supervised({environment.launcher}, words, supervision);
}

ProcessCommand cell_command(const Cell& cell, const std::string& program, std::string_view help,
                            const Words& endpoints) {
  const Environment& environment = *cell.environment;
  Words arguments = environment.is_llama_bench() ? llama_bench_arguments(cell, help, endpoints)
                                                 : own_bench_arguments(cell);
  arguments.insert(arguments.end(), environment.flags.begin(), environment.flags.end());
  return environment_command(environment, program, arguments);
}

}  // namespace dyno::sweep
