#include "commands/predict/predict.h"

#include "analysis/prediction/backend_support.h"
#include "base/text.h"
#include "commands/commands.h"
#include "commands/common/flag_values.h"
#include "commands/predict/hardware_flags.h"
#include "measure/invocation.h"
#include "measure/run_recorder.h"
#include "results/run.h"

namespace dyno {
namespace {

// llama.cpp takes no more sequences than this.
constexpr int kMaxSlots = 256;
constexpr int kMaxUbatch = 65536;

struct PredictFlags {
  std::vector<std::string> models;
  std::vector<std::string> backends;
  std::vector<std::string> depths;
  std::optional<std::string> prompt;
  std::optional<std::string> generation;
  std::optional<std::string> context;
  std::optional<std::string> min_speed;
  std::optional<std::string> kv_type;
  std::optional<std::string> layout;
  std::optional<std::string> gpu_layers;
  std::optional<std::string> cpu_experts;
  std::optional<std::string> ubatch;
  std::optional<std::string> parallel;
  HardwareFlags hardware;
  ReportFlags report;
  FormatFlags output;
};

// Gives the count that the backends' commands have for one of llama.cpp's flags, if any has one.
std::optional<int> count_in_commands(const PredictFlags& flags, std::string_view flag,
                                     std::string_view long_flag, int least, int most) {
  std::optional<int> found;
  for (const std::string& text : flags.backends) {
    const auto words = split_words(BackendSpec::parse(trim(text)).value.value_or(""));
    for (size_t index = 1; index < words.size(); ++index) {
      const bool is_its_value = words[index - 1] == flag || words[index - 1] == long_flag;
      // llama.cpp takes "auto", "all" and negative numbers too, which leave the default.
      if (!is_its_value || !parse_scaled_count(words[index])) continue;
      const int count = parse_count(flag, words[index], least, most);
      if (found.value_or(count) != count) {
        throw UsageError("the backends' commands differ in {}. Predict for one at a time.", flag);
      }
      found = count;
    }
  }
  return found;
}

// Refuses the flags that describe or fill devices which none of the engines would use.
void refuse_unused_devices(const PredictFlags& flags, const Hardware& hardware,
                           const std::vector<EngineRecord>& engines) {
  bool uses_gpu = false;
  bool uses_worker = false;
  bool has_cpu_engine = false;
  for (const EngineRecord& engine : engines) {
    has_cpu_engine |= engine.capabilities().is_own_cpu_engine();
    for (const HardwareDevice& device : devices_used_by(engine.spec(), hardware).accelerators) {
      (device.is_remote ? uses_worker : uses_gpu) = true;
    }
  }
  refuse_flags("this --backend", {{"--rpc", !flags.hardware.workers.empty() && !uses_worker}});
  refuse_flags("a prediction without --backend cpu",
               {{"--layout", flags.layout && !has_cpu_engine}});
  if (uses_gpu || uses_worker) return;
  const bool has_gpu = !hardware.accelerators.empty();
  refuse_flags("a prediction for the CPU alone",
               {{"--gpu-layers", flags.gpu_layers.has_value()},
                {"--cpu-experts", flags.cpu_experts.has_value()},
                {"--device", !flags.hardware.devices.empty()},
                {"a GPU's --bandwidth", has_gpu && flags.hardware.bandwidth},
                {"a GPU's --memory", has_gpu && flags.hardware.memory}});
}

PredictionRequest parse_prediction(const PredictFlags& flags) {
  PredictionRequest request;
  if (!flags.depths.empty()) request.depths = parse_count_list("-d", flags.depths, 0, kMaxTokens);
  if (flags.context) request.context = parse_count("--context", *flags.context, 1, kMaxTokens);
  if (flags.min_speed) {
    request.min_speed = parse_amount("--min-speed", *flags.min_speed, "tok/s");
  }
  if (flags.prompt) request.prompt_tokens = parse_count("-p", *flags.prompt, 0, kMaxTokens);
  if (flags.generation) {
    request.generated_tokens = parse_count("-n", *flags.generation, 1, kMaxTokens);
  }
  if (flags.kv_type) request.kv_type = parse_cache_type(*flags.kv_type);
  if (flags.layout) request.layout = parse_layout_mode(*flags.layout);
  request.offload.gpu_layers =
      flags.gpu_layers ? parse_count("--gpu-layers", *flags.gpu_layers, 0, kMaxTokens)
                       : count_in_commands(flags, "-ngl", "--n-gpu-layers", 0, kMaxTokens);
  request.offload.cpu_expert_layers =
      flags.cpu_experts ? parse_count("--cpu-experts", *flags.cpu_experts, 0, kMaxTokens)
                        : count_in_commands(flags, "-ncmoe", "--n-cpu-moe", 0, kMaxTokens);
  request.ubatch = flags.ubatch ? parse_count("--ubatch", *flags.ubatch, 1, kMaxUbatch)
                                : count_in_commands(flags, "-ub", "--ubatch-size", 1, kMaxUbatch);
  if (flags.parallel) request.slots = parse_count("--parallel", *flags.parallel, 1, kMaxSlots);
  refuse_flags("--gpu-layers 0",
               {{"--cpu-experts", request.offload.gpu_layers == 0 && flags.cpu_experts}});
  return request;
}

std::vector<PredictionTarget> choose_targets(const PredictFlags& flags,
                                             const std::optional<Machine>& machine,
                                             Invocation& invocation) {
  std::vector<BackendSpec> named;
  named.reserve(flags.backends.size());
  for (const std::string& text : flags.backends) named.push_back(BackendSpec::parse(trim(text)));
  std::vector<PredictionTarget> targets;
  for (const Hardware& hardware : flags.hardware.resolve(machine, invocation)) {
    const std::vector<EngineRecord> stored = machine && hardware.is_this_machine
                                                 ? stored_engine_records(*machine, invocation)
                                                 : std::vector<EngineRecord>();
    targets.push_back({hardware, choose_engines(named, stored, hardware, invocation.reporter()),
                       named.empty() ? BackendChoice::kAutomatic : BackendChoice::kNamed});
  }
  refuse_unused_devices(flags, targets.front().hardware, targets.front().engines);
  const PredictionTarget& last = targets.back();
  refuse_flags("this --backend",
               {{"--versus", targets.size() > 1 && !last.hardware.accelerators.empty() &&
                                 last.engines.front().capabilities().is_cpu_only()}});
  return targets;
}

ExitCode run_predict(const PredictFlags& flags, Invocation& invocation) {
  flags.hardware.check();
  flags.output.format();
  const PredictionRequest request = parse_prediction(flags);
  std::optional<Machine> machine;
  if (!flags.hardware.names_a_machine()) machine = survey_machine_and_gpus(invocation.reporter());
  const std::vector<PredictionTarget> targets = choose_targets(flags, machine, invocation);
  Run run = start_run(RunCommand::kPredict, invocation.arguments(),
                      machine ? machine->properties() : Properties{});
  run.complete = true;
  run.prediction = predict_models(flags.models, targets, request, invocation.reporter());
  run.hide_secrets();
  flags.output.print(run, invocation.reporter());
  if (flags.report.file || flags.report.open) {
    invocation.reporter().note("Report: " +
                               flags.report.write({run}, flags.output.anonymize, invocation));
  }
  return run.prediction.failures.empty() ? kDone : kFailed;
}

}  // namespace

void add_predict_command(Command& root) {
  const auto flags = std::make_shared<PredictFlags>();
  Command command = root.add_command(
      "predict", "What to run here, or whether a model fits and how fast it should run",
      "predict hf:unsloth/Qwen3-8B-GGUF --device 'RTX 3060' --context 32768 --min-speed 20");
  command.allow_many(
      "MODEL", flags->models,
      std::string(kModelHelp) + "; OWNER/REPO stands for all its quants (default: our catalogue)");
  command.repeatable("-d,--n-depth", "N,..", flags->depths, "Depths to predict at");
  command.option("-p,--n-prompt", "N", flags->prompt, "Prompt size (default 512); 0 for none");
  command.option("-n,--n-gen", "N", flags->generation, "Tokens to generate (default 128)");
  command.option("--context", "N", flags->context, "The context that must fit (default 4096)");
  command.option("--min-speed", "TOK/S", flags->min_speed,
                 "The decode speed needed, at that context");
  command.option("--kv-type", "T", flags->kv_type, kCacheTypeHelp);
  command.option("--parallel", "N", flags->parallel,
                 "llama-server's slots, each with that context");
  command.option("--ubatch", "N", flags->ubatch, "llama.cpp's -ub (default 512)");
  command.option("--layout", "L", flags->layout, kLayoutHelp);
  command.repeatable("--backend", "B", flags->backends,
                     "As in bench (default: one that suits, and all with stored runs)");
  flags->hardware.declare(command);
  command.option("--gpu-layers", "N", flags->gpu_layers,
                 "llama.cpp's -ngl (default: all that fit)");
  command.option("--cpu-experts,--n-cpu-moe", "N", flags->cpu_experts,
                 "Layers whose experts stay on the CPU");
  flags->output.declare(command);
  flags->report.declare_html(command);
  command.on_run([flags](Invocation& invocation) { return run_predict(*flags, invocation); });
}

}  // namespace dyno
