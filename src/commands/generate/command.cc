#include "analysis/memory_check.h"
#include "backends/runtime/runtime_backend.h"
#include "backends/runtime/runtime_tuning.h"
#include "base/os/terminal.h"
#include "base/reporter.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/commands.h"
#include "commands/common/flag_values.h"
#include "commands/common/work_flags.h"
#include "hardware/load_watch.h"
#include "hardware/survey.h"
#include "measure/invocation.h"
#include "measure/machine_lock.h"
#include "model/arch/engine_support.h"
#include "model/library/model_source.h"

namespace dyno {
namespace {

// The runtime may take this long over each piece of text. The first includes the whole prefill.
constexpr double kSilenceSeconds = 3600;
// A shorter prompt needs plans of its own, and finding them would take longer than running it.
constexpr int kShortestTunedPrompt = 256;

struct GenerateFlags {
  std::string model;
  std::string prompt;
  std::optional<std::string> backend;
  std::optional<std::string> tokens;
  std::optional<std::string> threads;
  std::optional<std::string> kv_type;
  std::optional<std::string> layout;
  std::optional<std::string> lora;
  TuningFlags tuning;
  bool skip_memory_check = false;
};

BackendSpec parse_engine(const std::string& backend) {
  const std::optional<BackendSpec> spec = parse_runtime_spec(backend);
  if (spec && spec->capabilities().is_own_engine) return *spec;
  throw UsageError("'generate' has no backend '{}'. Use cpu or cuda[:DEVICE].", backend);
}

// Returns the limit that gives our CPU engine its layout, and tells the user which that is.
int64_t settle_layout(const ModelSource& source, LayoutMode mode, const CacheDemand& cache,
                      bool checks_memory, Reporter& reporter) {
  const MemoryPlan plan = plan_memory(source, mode, cache, free_memory_bytes());
  if (checks_memory && !plan.shortfall.empty()) throw Error("{}", plan.shortfall);
  if (plan.warning) reporter.warning(plan.warning->message);
  const ModelLayout layout(source.model(), plan.weight_limit_bytes);
  reporter.note("Running with " +
                layout_note(layout.name(), layout.repacked_share(), layout.growth()));
  return plan.weight_limit_bytes;
}

protocol::Load parse_load(const GenerateFlags& flags, int most_tokens, bool on_cpu,
                          Reporter& reporter) {
  protocol::Load request;
  // No token is shorter than a byte, and the cache's unused pages cost nothing.
  request.context = static_cast<int>(flags.prompt.size()) + most_tokens + 8;
  request.threads = flags.threads ? parse_count("-t", *flags.threads, 1, kMaxThreads)
                                  : survey_machine().placement.default_threads;
  request.kv_type = flags.kv_type.value_or("f16");
  const TensorType kv_type = parse_cache_type(request.kv_type);
  const LayoutMode layout = parse_layout_mode(flags.layout.value_or("auto"));
  request.profiles = flags.tuning.profiles().string();
  const ModelSource source(flags.model, reporter);
  require_engine_support(source.model(), on_cpu ? EngineDevice::kCpu : EngineDevice::kCuda);
  request.lora = parse_adapter(flags.lora, source.model()).string();
  if (on_cpu) {
    // The host has no tokenizer; a token is about four bytes of English.
    request.weight_limit_bytes =
        settle_layout(source, layout, {kv_type, std::ssize(flags.prompt) / 4 + most_tokens},
                      !flags.skip_memory_check, reporter);
  }
  request.model = source.file().string();
  return request;
}

void print_summary(const protocol::Generated& summary, const Disturbance& disturbance,
                   Reporter& reporter) {
  if (disturbance) reporter.warning("the machine was busy: " + disturbance->message);
  const auto speed = [&](int64_t tokens, double seconds) {
    return format_number(static_cast<double>(tokens) / seconds) + (disturbance ? "*" : "");
  };
  std::string text =
      fmt::format("{} prompt tokens at {} tok/s, {} generated", summary.prompt_tokens,
                  speed(summary.prompt_tokens, summary.prefill_seconds), summary.generated_tokens);
  if (summary.generated_tokens > 1) {
    text +=
        fmt::format(" at {} tok/s", speed(summary.generated_tokens - 1, summary.decode_seconds));
  }
  reporter.note(text);
}

ExitCode run_generate(const GenerateFlags& flags, Invocation& invocation) {
  // Its pinned threads would spoil a measurement, and the reverse.
  const MachineLock::Held held = invocation.lock().hold();
  const int most_tokens = parse_count("-n", flags.tokens.value_or("128"), 1, kMaxTokens);
  const BackendSpec engine =
      flags.backend ? parse_engine(*flags.backend) : BackendSpec::own_cpu_engine();
  const bool on_cpu = engine.capabilities().is_cpu_only();
  if (!on_cpu) {
    refuse_flags("'generate' on a GPU", {{"--no-memory-check", flags.skip_memory_check},
                                         {"--layout", flags.layout.has_value()}});
  }
  const protocol::Load load = parse_load(flags, most_tokens, on_cpu, invocation.reporter());
  LoadWatch watch(survey_machine().placement.cpus, invocation.reporter());
  invocation.warn_of_unreadable_runtimes();
  if (flags.tuning.tunes_at_startup()) {
    const int prompt_tokens = static_cast<int>(flags.prompt.size()) / 4;
    std::vector<int> prompt_sizes;
    if (prompt_tokens >= kShortestTunedPrompt) prompt_sizes = {prompt_tokens};
    tune_at_startup(find_runtime(engine),
                    {load.model,
                     load.threads,
                     load.kv_type,
                     load.context,
                     {1},
                     prompt_sizes,
                     load.profiles,
                     kStartupBudgetSeconds,
                     /*audit=*/false,
                     load.weight_limit_bytes},
                    invocation.reporter());
  }
  RuntimeProcess runtime(find_runtime(engine), Deadline(kSilenceSeconds));
  runtime.ask<protocol::Loaded>(load, Deadline(kSilenceSeconds));
  const bool on_terminal = is_terminal(StandardStream::kOutput);
  protocol::Generated summary;
  const Disturbance disturbance = watch.observe([&] {
    summary = runtime.generate(
        {flags.prompt, most_tokens},
        [&](const std::string& text) {
          print_output(on_terminal ? printable(text) : text, invocation.reporter());
        },
        kSilenceSeconds);
  });
  print_output("\n", invocation.reporter());
  print_summary(summary, disturbance, invocation.reporter());
  const auto plans =
      runtime.ask<protocol::PlansUsed>(protocol::CountPlans{}, Deadline(kSilenceSeconds));
  for (const std::string& warning : plans.warnings) invocation.reporter().warning(warning);
  runtime.finish(Deadline(kSilenceSeconds));
  return kDone;
}

}  // namespace

void add_generate_command(Command& root) {
  const auto flags = std::make_shared<GenerateFlags>();
  Command command =
      root.add_command("generate", "Continue a text on our engine, always with the likeliest token",
                       "generate model.gguf -p 'The capital of France is' -n 16");
  command.require("MODEL", flags->model, kModelHelp);
  command.require("-p,--prompt", flags->prompt, "The text to continue; no chat template is added");
  command.option("--backend", "B", flags->backend, "cpu (default) or cuda[:DEVICE]");
  command.option("-n,--n-gen", "N", flags->tokens, "The most tokens to generate (default 128)");
  command.option("-t,--threads", "N", flags->threads, "Threads (default: one for each fast core)");
  command.option("--kv-type", "T", flags->kv_type, kCacheTypeHelp);
  command.option("--layout", "L", flags->layout, kLayoutHelp);
  command.option("--lora", "FILE", flags->lora, kLoraHelp);
  flags->tuning.declare(command);
  command.flag("--no-memory-check", flags->skip_memory_check, kMemoryCheckHelp);
  command.on_run([flags](Invocation& invocation) { return run_generate(*flags, invocation); });
}

}  // namespace dyno
