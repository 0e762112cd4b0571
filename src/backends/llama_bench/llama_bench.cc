#include "backends/llama_bench/llama_bench.h"

#include <algorithm>
#include <set>

#include "backends/llama_bench/command.h"
#include "backends/llama_bench/fit.h"
#include "backends/llama_bench/plugin.h"
#include "backends/registry.h"
#include "backends/runtime/runtime_backend.h"
#include "base/error.h"
#include "base/os/child_process.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/failure_signs.h"
#include "formats/llama_bench_json.h"
#include "formats/plain_text.h"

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

RunEvidence evidence_in(std::string_view log) {
  LogContext context;
  while (!log.empty()) context.read_line(take_line(log));
  return context.evidence;
}

// Without -v, llama-bench says only that it failed to load, and not that memory ran out.
bool may_have_overflowed(const ChildProcess& process) {
  const std::optional<LogFailure> failure = failure_in(process.error_output());
  return failure && (failure->cause == "load-failure" || failure->cause == "out-of-memory");
}

// A command that starts with the bare name means whichever form of llama-bench is installed.
std::string installed_command(const std::string& command) {
  constexpr std::string_view kName = "llama-bench";
  if (command.substr(0, command.find(' ')) != kName || !has_only_llama_app()) return command;
  return "llama bench" + command.substr(kName.size());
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
  LlamaBenchBackend(const BackendSpec& spec, bool with_plugin)
      : Backend(spec),
        text_(installed_command(spec.value.value_or(spec.kind))),
        command_(text_),
        with_plugin_(with_plugin) {}

  std::unique_ptr<Backend> with_plugin() const override {
    return std::make_unique<LlamaBenchBackend>(spec(), /*with_plugin=*/true);
  }

  Properties settings() const override {
    if (with_plugin_) return {{"command", "llm-dyno exec -- " + text_}, {"plugin", true}};
    return {{"command", text_}};
  }

  bool uses_plugin() const override { return with_plugin_; }
  std::optional<Runtime> tuning_runtime() const override {
    return with_plugin_ ? std::optional(find_runtime(BackendSpec::own_cpu_engine())) : std::nullopt;
  }
  Workers workers() override { return {command_.workers()}; }

  void prepare(const ModelSource& source, const Deadline& deadline) override {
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
    if (is_llama_app(command_.program()) && help_line(help_, "-o").empty()) {
      throw Unavailable(
          "{} is not llama.cpp's program, or has no 'bench'. Name your build with --backend "
          "llama-bench=PATH.",
          command_.program());
    }
    if (source.header() != nullptr) sizes_.emplace(*source.header());
    if (!command_.uses_rpc() && !command_.offloads_nothing() && mentions(help_, "--list-devices")) {
      ChildProcess listing(command_.with({"--list-devices"}));
      const std::string devices = collect(listing, deadline).output;
      listed_gpus_ = evidence_in(listing.error_output() + "\n" + devices).gpus;
    }
  }

  int64_t memory_elsewhere_bytes(const Deadline& /*deadline*/) override {
    if (command_.uses_rpc()) return kUnlimitedBytes;
    int64_t total = 0;
    for (const ListedGpu& gpu : listed_gpus_) total += gpu.total_bytes;
    return total;
  }

  bool may_use_gpu() const override {
    return command_.uses_rpc() ||
           std::any_of(listed_gpus_.begin(), listed_gpus_.end(),
                       [](const ListedGpu& gpu) { return gpu.total_bytes > 0; });
  }

  // The command's own flags are not searched.
  bool takes(const EngineSetting& setting) const override {
    return !flag_in_help(help_, setting.flag, setting.long_flag).empty() &&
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
    const EngineSettings searched = workload.settings.value_or(EngineSettings{});
    const bool is_unplaced = !has_own_placement(command_.evidence(), searched);
    const bool may_fit = is_unplaced && !fit_flags(help_).empty();
    const GpuDemand demand = demand_of(workload);
    if (is_unplaced && !may_fit && demand.exceeds_all_memory()) {
      throw Error("{} This build has no -fitt to do that for you.", demand.explain());
    }
    if (may_fit && demand.exceeds_free_memory()) needs_fitting_.insert(searched);
    while (true) {
      const bool fits = needs_fitting_.contains(searched);
      ChildProcess process(round_command(workload, fits));
      const Outcome outcome = collect(process, deadline);
      if (outcome.exit.succeeded()) return read_round(workload, process, outcome, fits);
      const bool has_gpu =
          !listed_gpus_.empty() || !evidence_in(process.error_output()).gpus.empty();
      const bool overflowed = !fits && has_gpu && may_have_overflowed(process);
      // Compute buffers are not in the estimate, and ik_llama.cpp does not list its GPUs' memory.
      if (overflowed && may_fit) {
        needs_fitting_.insert(searched);
      } else if (overflowed && demand.exceeds_free_memory()) {
        throw Error("{}\n{}", demand.explain(), process.explain("It " + outcome.exit.describe()));
      } else {
        throw Error("{}", process.explain(outcome.exit.describe()));
      }
    }
  }

 private:
  GpuDemand demand_of(const Workload& workload) const {
    if (!sizes_) return {};
    RunEvidence evidence = command_.evidence();
    evidence.gpus = listed_gpus_;
    std::string kv_type(type_name(workload.kv_type));
    if (workload.settings && workload.settings->contains("kv_type")) {
      kv_type = workload.settings->at("kv_type");
    }
    return sizes_->demand(evidence, command_.value_of("-ctk", "--cache-type-k").value_or(kv_type),
                          workload.context());
  }

  RunEvidence evidence_of(const Workload& workload, const ChildProcess& process, bool fits) const {
    RunEvidence evidence = evidence_in(process.error_output());
    if (evidence.gpus.empty()) evidence.gpus = listed_gpus_;
    evidence.read_flags(round_command(workload, fits).words);
    if (fits) evidence.moved_tensors_to_cpu = true;
    if (sizes_) {
      evidence.model_has_experts = sizes_->has_experts();
      const int64_t layers =
          parse_integer(property_text(evidence.flags, "n_gpu_layers")).value_or(0);
      if (layers > 0 && layers <= sizes_->layer_count()) evidence.left_layers_on_cpu = true;
    }
    return evidence;
  }

  void note_placement(const LlamaBenchRow& row, Round& round) const {
    const CpuShare share = row.placement.cpu_share;
    round.device = row.device;
    round.on_local_cpu =
        row.on_local_cpu && !command_.uses_rpc() && command_.workers() != Workers::Kind::kRemote;
    round.location = round.on_local_cpu ? Location(OnLocalCpu{}) : UnknownLocation{};
    const bool counts_give_share = share == CpuShare::kNone || share == CpuShare::kLayers;
    if (!counts_give_share || row.placement.uses_workers || command_.runs_elsewhere()) return;
    const auto count_of = [&](const char* key, double fallback) {
      return static_cast<int>(
          std::clamp(property_number(row.settings, key).value_or(fallback), -1.0, 1e6));
    };
    // ik_llama.cpp has no column for the experts that it left on the CPU.
    const auto flagged = parse_integer(property_text(command_.evidence().flags, "n_cpu_moe"));
    round.gpu_layers = count_of("n_gpu_layers", -1);
    round.cpu_expert_layers = count_of("n_cpu_moe", static_cast<double>(flagged.value_or(0)));
    round.location = OffloadedLayers{count_of("n_gpu_layers", -1), round.cpu_expert_layers};
  }

  Round read_round(const Workload& workload, const ChildProcess& process, const Outcome& outcome,
                   bool fits) const {
    const std::vector<LlamaBenchRow> rows =
        parse_llama_bench_json(outcome.output, evidence_of(workload, process, fits));
    Round round;
    for (const SpeedTest& test : workload.tests()) {
      if (test.is_prefill() && test.depth > 0 && help_line(help_, "-d").empty()) {
        round.tokens_per_second.emplace_back();
        continue;
      }
      const LlamaBenchRow& row = find_row(rows, test, process);
      round.tokens_per_second.push_back(test.parallel == 1 ? std::optional(row.tokens_per_second)
                                                           : std::nullopt);
      note_placement(row, round);
      round.settings = row.settings;
    }
    if (with_plugin_) require_plugin(round.settings, process);
    if (fits) {
      round.warnings.push_back(
          {WarningCode::kFitted,
           "the model does not fit the free GPU memory, so llama-bench was told to keep a "
           "part on the CPU, as llama-server would. Give it -ngl to choose the part."});
    }
    // The command's own flags win over ours, and the result says what was really used.
    for (const auto& [theirs, ours] : {std::pair{"n_threads", "threads"}, {"type_k", "kv_type"}}) {
      if (auto setting = round.settings.extract(theirs)) round.settings[ours] = setting.mapped();
    }
    if (!command_.runs_elsewhere()) round.peak_memory_bytes = outcome.exit.peak_resident_bytes;
    return round;
  }

  ProcessCommand round_command(const Workload& workload, bool fits) const {
    try {
      ProcessCommand command = command_.for_round(workload, help_);
      for (const std::string& word : fits ? fit_flags(help_) : std::vector<std::string>()) {
        command.words.push_back(word);
      }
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
  std::optional<ModelSizes> sizes_;
  std::vector<ListedGpu> listed_gpus_;
  std::set<EngineSettings> needs_fitting_;  // With these settings the model overflows the GPUs.
};

const BackendRegistration kLlamaBenchKind({
    .name = "llama-bench",
    .syntax = "llama-bench[=COMMAND]",
    .value_key = setting_key::kCommand,
    .capabilities = {.can_load_plugin = true, .settings = SettingsFamily::kLlamaCpp},
    .make = [](const BackendSpec& spec, bool /*named*/) -> std::unique_ptr<Backend> {
      return std::make_unique<LlamaBenchBackend>(spec, /*with_plugin=*/false);
    },
    .discover = [] { return std::vector{BackendSpec::installed_llama_bench()}; },
});

}  // namespace

std::unique_ptr<Backend> make_llama_bench_backend(const std::string& command, bool with_plugin) {
  return std::make_unique<LlamaBenchBackend>(BackendSpec{"llama-bench", "", command}, with_plugin);
}

}  // namespace dyno
