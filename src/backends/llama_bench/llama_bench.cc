// The llama-bench backend: the user's own build, of any age or fork, in a fresh process each round.
#include <algorithm>
#include <set>

#include "backends/llama_bench/command.h"
#include "backends/llama_bench/fit.h"
#include "backends/llama_bench/output.h"
#include "backends/plugin/plugin_choice.h"
#include "backends/registry.h"
#include "backends/runtime/runtime_backend.h"
#include "base/error.h"
#include "base/os/child_process.h"
#include "base/text.h"
#include "formats/llama_bench_json.h"
#include "model/cost/plugin_layout.h"

namespace dyno {
namespace {

// A command that starts with the bare name means whichever form of llama-bench is installed.
std::string installed_command(const std::string& command) {
  if (command.substr(0, command.find(' ')) != kLlamaBenchProgram || !has_only_llama_app()) {
    return command;
  }
  return "llama bench" + command.substr(kLlamaBenchProgram.size());
}

class LlamaBenchBackend final : public Backend {
 public:
  LlamaBenchBackend(const BackendSpec& spec, std::optional<PluginRequest> with_plugin)
      : Backend(spec),
        text_(installed_command(spec.value.value_or(spec.kind))),
        command_(text_),
        with_plugin_(std::move(with_plugin)) {}

  std::unique_ptr<Backend> with_plugin(const Path& source, Reporter& reporter) const override {
    return std::make_unique<LlamaBenchBackend>(spec(), PluginRequest{source, &reporter});
  }

  Properties settings() const override {
    if (with_plugin_) {
      return {{setting_key::kCommand.name, "llm-dyno exec -- " + text_},
              {setting_key::kPlugin.name, true}};
    }
    return {{setting_key::kCommand.name, text_}};
  }

  bool uses_plugin() const override { return with_plugin_.has_value(); }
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
    // Some builds print their help on standard error, or exit with 1 after it.
    ChildProcess process(command_.with({"--help"}));
    const LlamaBenchOutput outcome = collect_output(process, deadline);
    const std::string help = outcome.output + process.error_output();
    dialect_ = LlamaBenchDialect(help);
    if (!outcome.exit.succeeded() && help.find("--model") == std::string::npos) {
      help_failure_ = process.explain(outcome.exit.describe());
    }
    if (is_llama_app(command_.program()) && !dialect_.has_flag("-o")) {
      throw Unavailable(
          "{} is not llama.cpp's program, or has no 'bench'. Name your build with --backend "
          "llama-bench=PATH.",
          command_.program());
    }
    if (source.header() != nullptr) sizes_.emplace(*source.header());
    if (!command_.uses_rpc() && !command_.offloads_nothing() && dialect_.lists_devices()) {
      ChildProcess listing(command_.with({"--list-devices"}));
      const std::string devices = collect_output(listing, deadline).output;
      listed_gpus_ = evidence_in(listing.error_output() + "\n" + devices).gpus;
    }
    // This comes last, so that compiling takes none of the time that the program has to answer.
    if (with_plugin_) {
      plugins_ =
          plugins_for(command_.with({}).words, with_plugin_->source, *with_plugin_->reporter);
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

  // A setting that the user's command fixes is not searched.
  bool takes(const EngineSetting& setting) const override {
    return setting.is_searched() && dialect_.takes(setting) &&
           !command_.sets(setting.flag, setting.long_flag);
  }

  EngineSettings fixed_settings() const override {
    EngineSettings fixed;
    for (const EngineSetting& setting : kEngineSettings) {
      const std::optional<std::string> value = command_.value_of(setting.flag, setting.long_flag);
      if (value && setting.is_searched()) fixed[setting.key] = *value;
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
    const bool may_fit = is_unplaced && !dialect_.fit_flags(kFitMarginMebibytes).empty();
    const GpuDemand demand = demand_of(workload);
    if (is_unplaced && !may_fit && demand.exceeds_all_memory()) {
      throw Error("{} This build has no -fitt to do that for you.", demand.explain());
    }
    if (may_fit && demand.exceeds_free_memory()) needs_fitting_.insert(searched);
    while (true) {
      const bool fits = needs_fitting_.contains(searched);
      ChildProcess process(round_command(workload, fits));
      const LlamaBenchOutput outcome = collect_output(process, deadline);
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
    if (workload.settings && workload.settings->contains(setting_name::kKvType)) {
      kv_type = workload.settings->at(setting_name::kKvType);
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

  Location location_of(const LlamaBenchRow& row) const {
    if (row.on_local_cpu && !command_.uses_rpc() && command_.workers() != Workers::Kind::kRemote) {
      return OnLocalCpu{};
    }
    const CpuShare share = row.placement.cpu_share;
    const bool counts_give_share = share == CpuShare::kNone || share == CpuShare::kLayers;
    if (!counts_give_share || row.placement.uses_workers || command_.runs_elsewhere()) {
      return UnknownLocation{};
    }
    const auto count_of = [&](const char* key, double fallback) {
      return static_cast<int>(
          std::clamp(property_number(row.settings, key).value_or(fallback), -1.0, 1e6));
    };
    // ik_llama.cpp has no column for the experts that it left on the CPU.
    const auto flagged = parse_integer(property_text(command_.evidence().flags, "n_cpu_moe"));
    return OffloadedLayers{count_of("n_gpu_layers", -1),
                           count_of("n_cpu_moe", static_cast<double>(flagged.value_or(0)))};
  }

  Round read_round(const Workload& workload, const ChildProcess& process,
                   const LlamaBenchOutput& outcome, bool fits) const {
    const std::vector<LlamaBenchRow> rows =
        parse_llama_bench_json(outcome.output, evidence_of(workload, process, fits));
    const std::vector<TimeSpan> spans = timed_spans_of(rows, outcome);
    Round round;
    for (const SpeedTest& test : workload.tests()) {
      if (!dialect_.can_time(test)) {
        round.tokens_per_second.emplace_back();
        continue;
      }
      const LlamaBenchRow& row = only_row_for(rows, test, process);
      if (!spans.empty()) {
        round.timed_spans[round.tokens_per_second.size()] = {spans[&row - rows.data()]};
      }
      round.tokens_per_second.push_back(test.parallel == 1 ? std::optional(row.tokens_per_second)
                                                           : std::nullopt);
      round.device = row.device;
      round.location = location_of(row);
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
    for (const auto& [theirs, ours] : {std::pair{"n_threads", setting_key::kThreads.name},
                                       {"type_k", setting_key::kKvType.name}}) {
      if (auto setting = round.settings.extract(theirs)) round.settings[ours] = setting.mapped();
    }
    if (!command_.runs_elsewhere()) round.peak_memory_bytes = outcome.exit.peak_resident_bytes;
    return round;
  }

  ProcessCommand round_command(const Workload& workload, bool fits) const {
    try {
      ProcessCommand command = command_.for_round(workload, dialect_);
      for (const std::string& word :
           fits ? dialect_.fit_flags(kFitMarginMebibytes) : std::vector<std::string>()) {
        command.words.push_back(word);
      }
      if (with_plugin_) {
        command.variables.merge(plugin_variables(plugins_, workload.profiles));
        command.variables.merge(plugin_layout_variables(workload.weight_limit_bytes));
      }
      return command;
    } catch (const Unavailable&) {
      if (help_failure_.empty()) throw;
      throw Error("{}", help_failure_);  // The flag only seems missing because --help failed.
    }
  }

  std::string text_;
  LlamaBenchCommand command_;
  std::optional<PluginRequest> with_plugin_;
  std::vector<Path> plugins_;
  LlamaBenchDialect dialect_;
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
    .make = [](const BackendSpec& spec,
               const BackendContext& /*context*/) -> std::unique_ptr<Backend> {
      return std::make_unique<LlamaBenchBackend>(spec, /*with_plugin=*/std::nullopt);
    },
    .discover = [] { return std::vector{BackendSpec::installed_llama_bench()}; },
});

}  // namespace

}  // namespace dyno
