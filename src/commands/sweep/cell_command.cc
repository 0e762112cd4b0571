#include "commands/sweep/cell_command.h"

#include <algorithm>

#include "backends/launch/scripts.h"
#include "backends/llama_bench/command.h"
#include "base/error.h"
#include "commands/sweep/settings.h"
#include "measure/machine_lock.h"
#include "measure/run_recorder.h"

namespace dyno::sweep {
namespace {

// The plan's own variables win over `defaults`.
ProcessCommand in_environment(const Environment& environment, const Words& words,
                              Variables defaults) {
  Supervision supervision{environment.variables};
  supervision.variables.merge(defaults);
  return supervised({environment.launcher}, words, supervision);
}

void append(const Words& more, Words& words) {
  words.insert(words.end(), more.begin(), more.end());
}

bool is_swept(const Cell& cell, const std::string& key) {
  return std::any_of(cell.name.parts.begin(), cell.name.parts.end(),
                     [&](const std::string& part) { return part.starts_with(key + "-"); });
}

// A private llama-server is given the settings as flags, after any of its own.
bool is_server_flag(const EngineSetting& setting, const Environment& environment) {
  return environment.backend.capabilities().is_private && !setting.describes_work() &&
         !setting.is_ours_alone() && std::string_view(setting.key) != setting_name::kMmap;
}

bool is_taken(const EngineSetting& setting, const Environment& environment) {
  if (setting.is_ours_alone()) return environment.backend.capabilities().is_own_cpu_engine();
  return environment.is_llama_bench() || setting.bench_flag != nullptr ||
         is_server_flag(setting, environment);
}

// A setting that all cells share can be ignored, but a swept one would mislabel the rows.
void refuse_sweeping_unused_settings(const Cell& cell) {
  for (const auto& [owner, keys] : unused_settings(cell)) {
    for (const std::string& key : keys) {
      if (!is_swept(cell, key)) continue;
      throw Unavailable("only {} has the setting '{}'. Sweep it in those environments alone.",
                        owner, key);
    }
  }
}

}  // namespace

ProcessCommand llama_bench_command(const Environment& environment, const std::string& program,
                                   const Words& arguments) {
  Words words{program};
  if (is_llama_app(program)) words.emplace_back("bench");
  append(arguments, words);
  return in_environment(environment, words, llama_bench_variables());
}

ProcessCommand llama_bench_command(const Cell& cell, const std::string& program,
                                   const LlamaBenchDialect& dialect, const Words& endpoints) {
  refuse_sweeping_unused_settings(cell);
  const Environment& environment = *cell.environment;
  Words arguments = dialect.arguments({.model = cell.model->path,
                                       .prompt_sizes = cell.prompt_sizes(),
                                       .generation_sizes = cell.generation_sizes(),
                                       .depths = {static_cast<int>(cell.name.depth)},
                                       .repetitions = cell.count(setting_name::kRepetitions),
                                       .settings = cell.settings,
                                       .rpc_endpoints = endpoints,
                                       .output = LlamaBenchJob::Output::kJsonAndTable},
                                      environment.flags);
  append(environment.flags, arguments);
  return llama_bench_command(environment, program, arguments);
}

BackendSpec backend_of(const Cell& cell) {
  BackendSpec spec = cell.environment->backend;
  EngineSettings settings;
  for (const EngineSetting& setting : kEngineSettings) {
    if (cell.settings.contains(setting.key) && is_server_flag(setting, *cell.environment)) {
      settings[setting.key] = cell.settings.at(setting.key);
    }
  }
  if (!settings.empty()) {
    spec.value = spec.value.value_or(spec.kind) + " " + shell_text({llama_server_flags(settings)});
  }
  return spec;
}

Words bench_arguments(const Cell& cell) {
  refuse_sweeping_unused_settings(cell);
  Words words{"bench", cell.model->argument, "--backend", backend_of(cell).text()};
  for (const EngineSetting& setting : kEngineSettings) {
    const auto value = cell.settings.find(setting.key);
    if (value == cell.settings.end() || !is_taken(setting, *cell.environment) ||
        setting.bench_flag == nullptr) {
      continue;
    }
    append({setting.bench_flag, value->second}, words);
  }
  append(cell.environment->flags, words);
  return words;
}

bool needs_child_process(const Cell& cell) {
  const Environment& environment = *cell.environment;
  return !environment.launcher.empty() || !environment.variables.empty() ||
         !environment.flags.empty() || cell.settings.contains(kDeadlineSetting);
}

ProcessCommand child_bench_command(const Cell& cell, const std::string& program) {
  Words words{program};
  append(bench_arguments(cell), words);
  words.emplace_back("--json");
  return in_environment(*cell.environment, words,
                        {{kLockHeldVariable, "1"}, {kUnstoredRunVariable, "1"}});
}

std::map<std::string, Words> unused_settings(const Cell& cell) {
  std::map<std::string, Words> keys_by_owner;
  for (const EngineSetting& setting : kEngineSettings) {
    if (cell.settings.contains(setting.key) && !is_taken(setting, *cell.environment)) {
      keys_by_owner[setting.is_ours_alone() ? "cpu" : "llama-bench"].emplace_back(setting.key);
    }
  }
  return keys_by_owner;
}

}  // namespace dyno::sweep
