#include "backends/llama_bench.h"

#include <algorithm>

#include "backends/llama_bench_command.h"
#include "backends/plugin.h"
#include "base/child_process.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/llama_bench_json.h"

namespace dyno {
namespace {

constexpr size_t kOutputLimitBytes = 256 * kMebibyte;
constexpr int64_t kUnlimitedBytes = int64_t{1} << 62;

struct Outcome {
  std::string output;
  ProcessExit exit;
};

Outcome collect(ChildProcess& process, const Deadline& deadline) {
  Outcome outcome;
  while (const auto line = process.read_line(deadline)) {
    outcome.output.append(*line).push_back('\n');
    if (outcome.output.size() > kOutputLimitBytes) {
      throw Error("{}", process.explain("printed more than the limit of 256 MiB"));
    }
  }
  outcome.exit = process.wait(deadline);
  return outcome;
}

const LlamaBenchRow& find_row(const std::vector<LlamaBenchRow>& rows, const SpeedTest& test,
                              const ChildProcess& process) {
  const auto matches = [&](const LlamaBenchRow& row) {
    return row.depth == test.depth && row.prompt_tokens == (test.is_prefill() ? test.tokens : 0) &&
           row.generated_tokens == (test.is_prefill() ? 0 : test.tokens);
  };
  const auto count = std::count_if(rows.begin(), rows.end(), matches);
  if (count == 0) throw Error("{}", process.explain("printed no result for " + test.name()));
  if (count > 1) {
    throw Error(
        "printed {} results for {}. Give each flag one value, and use one --backend for "
        "each setting.",
        count, test.name());
  }
  return *std::find_if(rows.begin(), rows.end(), matches);
}

// Sums lines such as "  CUDA0: NAME (24080 MiB, 23000 MiB free)".
int64_t listed_device_bytes(std::string_view listing) {
  int64_t total = 0;
  for (const std::string_view line : split(listing, '\n')) {
    const std::string_view before_unit = line.substr(0, line.find(" MiB,"));
    const int64_t mebibytes =
        parse_integer(before_unit.substr(before_unit.rfind('(') + 1)).value_or(0);
    if (before_unit.size() < line.size() && mebibytes < kGibibyte) total += mebibytes * kMebibyte;
  }
  return total;
}

// llama.cpp runs on without a plug-in that declines, and that speed must not pass for the
// plug-in's.
void require_plugin(const Properties& columns, const ChildProcess& process) {
  if (property_text(columns, "backends").find("dyno") != std::string::npos) return;
  for (const std::string_view line : split(process.error_output(), '\n')) {
    if (line.find("plug-in") != line.npos || line.find("libggml-dyno") != line.npos) {
      throw Unavailable("{}", line);
    }
  }
  throw Unavailable(
      "this llama-bench did not try to load the plug-in. It needs llama.cpp itself, with shared "
      "libraries, and a launcher that passes on the environment.");
}

class LlamaBenchBackend final : public Backend {
 public:
  LlamaBenchBackend(const std::string& command, bool with_plugin)
      : text_(command), command_(command), with_plugin_(with_plugin) {}

  std::string kind() const override { return "llama-bench"; }
  Properties settings() const override {
    if (with_plugin_) return {{"command", "llm-dyno exec -- " + text_}, {"plugin", true}};
    return {{"command", text_}};
  }

  void prepare(const ModelSource& /*source*/, const Deadline& deadline) override {
    if (!find_program(command_.program())) {
      throw Unavailable(
          "{} was not found, or is not executable. Install llama.cpp, or name your "
          "build with --backend llama-bench=PATH.",
          command_.program());
    }
    if (with_plugin_) plugin_variables({});
    // Some builds print their help on standard error, or exit with 1 after it.
    ChildProcess process(command_.with({"--help"}));
    const Outcome outcome = collect(process, deadline);
    help_ = outcome.output + process.error_output();
    if (!outcome.exit.succeeded() && help_.find("--model") == std::string::npos) {
      help_failure_ = process.explain(outcome.exit.describe());
    }
  }

  int64_t memory_elsewhere_bytes(const Deadline& deadline) override {
    if (command_.uses_rpc()) return kUnlimitedBytes;
    if (command_.offloads_nothing() || help_.find("--list-devices") == std::string::npos) return 0;
    ChildProcess process(command_.with({"--list-devices"}));
    return listed_device_bytes(collect(process, deadline).output);
  }

  // The command's own flags are not searched.
  bool takes(const EngineSetting& setting) const override {
    return !help_line(help_, setting.flag).empty() &&
           !command_.sets(setting.flag, setting.long_flag);
  }

  EngineSettings fixed_settings() const override {
    EngineSettings fixed;
    for (const EngineSetting& setting : kEngineSettings) {
      if (const auto value = command_.value_of(setting.flag, setting.long_flag)) {
        fixed[setting.key] = *value;
      }
    }
    return fixed;
  }

  Round run_round(const Workload& workload, const Deadline& deadline) override {
    if (!workload.lora.empty()) {
      throw Unavailable(
          "llama-bench cannot apply an adapter. Merge it into the model with llama-export-lora.");
    }
    ChildProcess process(round_command(workload));
    const Outcome outcome = collect(process, deadline);
    if (!outcome.exit.succeeded()) throw Error("{}", process.explain(outcome.exit.describe()));
    const std::vector<LlamaBenchRow> rows = parse_llama_bench_json(outcome.output);
    Round round;
    for (const SpeedTest& test : workload.tests()) {
      if (test.is_prefill() && test.depth > 0 && help_line(help_, "-d").empty()) {
        round.tokens_per_second.emplace_back();
        continue;
      }
      const LlamaBenchRow& row = find_row(rows, test, process);
      round.tokens_per_second.push_back(test.parallel == 1 ? std::optional(row.tokens_per_second)
                                                           : std::nullopt);
      // It lists the plug-in after the CPU.
      round.device = row.device.substr(0, row.device.find(", llm-dyno"));
      round.on_local_cpu = row.on_local_cpu && !command_.uses_rpc();
      round.settings = row.settings;
    }
    if (with_plugin_) require_plugin(round.settings, process);
    const auto setting_of = [&](const char* key, double fallback) {
      return static_cast<int>(
          std::clamp(property_number(round.settings, key).value_or(fallback), -1.0, 1e6));
    };
    // With tensors moved by name or by fitting, the share is not known.
    const std::string moved = property_text(round.settings, "tensor_buft_overrides");
    if (!round.on_local_cpu && !command_.uses_rpc() && !command_.runs_elsewhere() &&
        (moved.empty() || moved == "none") && setting_of("fit_target", 0) == 0) {
      round.gpu_layers = setting_of("n_gpu_layers", -1);
      round.cpu_expert_layers = setting_of("n_cpu_moe", 0);
    }
    // The command's own flags win over ours, and the result says what was really used.
    for (const auto& [theirs, ours] : {std::pair{"n_threads", "threads"}, {"type_k", "kv_type"}}) {
      if (auto setting = round.settings.extract(theirs)) round.settings[ours] = setting.mapped();
    }
    if (!command_.runs_elsewhere()) round.peak_memory_bytes = outcome.exit.peak_resident_bytes;
    return round;
  }

 private:
  ProcessCommand round_command(const Workload& workload) const {
    try {
      ProcessCommand command = command_.for_round(workload, help_);
      if (with_plugin_) command.variables.merge(plugin_variables(workload.profiles));
      return command;
    } catch (const Unavailable&) {
      if (help_failure_.empty()) throw;
      throw Error("{}", help_failure_);  // A flag is not missing: the program does not run.
    }
  }

  std::string text_;
  LlamaBenchCommand command_;
  bool with_plugin_;
  std::string help_;
  std::string help_failure_;
};

}  // namespace

std::unique_ptr<Backend> make_llama_bench_backend(const std::string& command, bool with_plugin) {
  return std::make_unique<LlamaBenchBackend>(command, with_plugin);
}

}  // namespace dyno
