#include <algorithm>
#include <cerrno>

#include "backends/registry.h"
#include "base/os/environment.h"
#include "base/reporter.h"
#include "base/text.h"
#include "commands/bench/bench.h"
#include "commands/bench/model_set.h"
#include "commands/bench/text_scoring.h"
#include "commands/common/flag_values.h"
#include "commands/common/measuring.h"
#include "commands/common/source_flag.h"
#include "commands/common/work_flags.h"
#include "measure/invocation.h"

namespace dyno {
namespace {

// This much text holds more tokens than --eval perplexity scores.
constexpr int64_t kScoredTextBytes = 65536;

struct BenchFlags {
  std::vector<std::string> models;
  std::vector<std::string> backends;
  WorkFlags work;
  TuningFlags tuning;
  std::vector<std::string> evaluations;
  std::optional<std::string> evaluation_text;
  std::optional<std::string> evaluation_reference;
  std::optional<std::string> lora;
  bool profile = false;
  bool with_plugin = false;
  SourceFlag source;
  MeasuringFlags measuring;
};

EvaluationRequest parse_evaluations(const BenchFlags& flags) {
  EvaluationRequest request;
  const std::string all = to_lower(join(flags.evaluations, ","));
  bool scores = false;
  for (const std::string_view name : split(all, ',')) {
    request.math |= trim(name) == "math";
    scores |= trim(name) == "perplexity";
    if (!flags.evaluations.empty() && trim(name) != "math" && trim(name) != "perplexity") {
      throw UsageError("there is no evaluation '{}'. Use math or perplexity.", name);
    }
  }
  refuse_flags("a run without --eval perplexity",
               {{"--eval-text", !scores && flags.evaluation_text},
                {"--eval-reference", !scores && flags.evaluation_reference}});
  if (scores) request.perplexity_text = built_in_text();
  if (!flags.evaluation_text) return request;
  const std::optional<std::string> bytes =
      read_file(expand_home(*flags.evaluation_text), 4 * kScoredTextBytes);
  if (!bytes) {
    throw UsageError("cannot read {}: {}. Give --eval-text a text file.", *flags.evaluation_text,
                     describe_errno(errno));
  }
  const bool is_cut = std::ssize(*bytes) >= 4 * kScoredTextBytes && !bytes->starts_with("\xff\xfe");
  std::string text =
      decode_text_file(bytes->substr(0, is_cut ? complete_utf8_length(*bytes) : bytes->size()))
          .substr(0, kScoredTextBytes);
  text.resize(complete_utf8_length(text));
  if (trim(text).empty()) throw UsageError("{} has no text to score.", *flags.evaluation_text);
  request.perplexity_text = text;
  return request;
}

BenchRequest parse_request(const BenchFlags& flags) {
  BenchRequest request = flags.work.request();
  request.evaluation = parse_evaluations(flags);
  request.options = flags.measuring.options();
  request.profile = flags.profile;
  request.profiles = flags.tuning.profiles();
  request.tunes_at_startup = flags.tuning.tunes_at_startup();
  request.check_memory = !flags.measuring.skip_memory_check;
  return request;
}

bool any_subject_has(const std::vector<BenchSubject>& subjects, bool Capabilities::*capability) {
  return std::any_of(subjects.begin(), subjects.end(), [&](const BenchSubject& subject) {
    return subject.backend->capabilities().*capability;
  });
}

// Makes a subject for each backend, with any twin and in each layout.
std::vector<BenchSubject> make_variants(const BenchFlags& flags,
                                        const std::vector<std::string>& backends,
                                        Reporter& reporter) {
  std::vector<BenchSubject> subjects = make_subjects(backends, reporter);
  if (flags.with_plugin) {
    subjects = with_plugin_twins(std::move(subjects), flags.source.folder(), reporter);
  } else {
    refuse_flags("a run without --with-plugin", {{"--source", flags.source.given.has_value()}});
  }
  const auto any_has = [&](bool Capabilities::*capability) {
    return any_subject_has(subjects, capability);
  };
  if (flags.profile && !any_has(&Capabilities::is_own_engine)) {
    throw UsageError("--profile looks inside our own engine. Add --backend cpu or cuda.");
  }
  if (!flags.with_plugin && !any_has(&Capabilities::is_own_engine)) {
    refuse_flags("a run without our kernels",
                 {{"--tuning", flags.tuning.mode.has_value()},
                  {"--tuning-folder", flags.tuning.folder.has_value()}});
  }
  const bool has_cpu_engine =
      std::any_of(subjects.begin(), subjects.end(), [](const BenchSubject& subject) {
        return subject.backend->capabilities().is_own_cpu_engine();
      });
  refuse_flags("a run without --backend cpu",
               {{"--layout", !has_cpu_engine && !flags.work.layouts.empty()}});
  return in_each_layout(std::move(subjects), flags.work.layout_modes());
}

bool needs_our_engine(const BenchFlags& flags) {
  return flags.measuring.compare || flags.measuring.save_baseline || flags.lora || flags.profile;
}

std::vector<BenchSubject> choose_subjects(const BenchFlags& flags, Measurement& measurement,
                                          Reporter& reporter) {
  std::vector<BenchSubject> subjects =
      make_variants(flags,
                    flags.backends.empty() && needs_our_engine(flags)
                        ? std::vector{BackendSpec::own_cpu_engine().text()}
                        : flags.backends,
                    reporter);
  if (const auto saved = measurement.saved_runtime(
          any_subject_has(subjects, &Capabilities::can_be_baseline), subjects.size())) {
    BenchSubject baseline = make_baseline_subject(*saved);
    baseline.profiles = flags.tuning.profiles().empty() ? Path() : profiles_of(*saved);
    subjects.insert(subjects.begin(), std::move(baseline));
  }
  // Someone who names no backend wants to know how our engine does against llama.cpp.
  pair_subjects(subjects, {.across_kinds = PairingRole::kAdvisory,
                           .prefers_llama_cpp = flags.backends.empty(),
                           .against = flags.measuring.against});
  measurement.keep_profiles(flags.tuning.profiles());
  return subjects;
}

// Each model is compared with the first on the same backend.
std::vector<BenchSubject> subjects_of_models(const BenchFlags& flags,
                                             const std::list<ModelSource>& models,
                                             const Machine& machine, Reporter& reporter) {
  std::vector<std::string> backends = flags.backends;
  if (backends.empty() && flags.with_plugin) {
    backends = {BackendSpec::installed_llama_bench().text()};
  } else if (backends.empty()) {
    backends = {needs_our_engine(flags)
                    ? BackendSpec::own_cpu_engine().text()
                    : backend_for_models(models, !machine.gpus.empty(), reporter)};
  }
  std::vector<BenchSubject> subjects =
      on_each_model(models, [&] { return make_variants(flags, backends, reporter); });
  pair_subjects(subjects, {.against = flags.measuring.against});
  return subjects;
}

ExitCode run_bench(const BenchFlags& flags, Invocation& invocation) {
  const std::vector<std::string> arguments = with_each_quant(flags.models);
  if (arguments.empty() && !flags.models.empty()) {
    throw UsageError("the list of quants is empty. Give one, such as Q4_K_M.");
  }
  if (arguments.size() > 1) {
    refuse_flags("a run of several models",
                 {{"--compare", flags.measuring.compare.has_value()},
                  {"--save-baseline", flags.measuring.save_baseline.has_value()}});
  }
  BenchRequest request = parse_request(flags);
  Reporter& reporter = invocation.reporter();
  const Machine machine = survey_machine_and_gpus(reporter);
  Measurement measurement(flags.measuring, RunCommand::kBench, machine, invocation);
  std::list<ModelSource> models;
  std::vector<BenchSubject> subjects;
  if (arguments.size() <= 1) {
    subjects = choose_subjects(flags, measurement, reporter);
    models.push_back(find_model(arguments.empty() ? std::nullopt : std::optional(arguments[0]),
                                subjects, reporter));
    subjects = on_model(std::move(subjects), models.front());
  } else {
    const std::vector<BenchSubject> named = flags.backends.empty()
                                                ? std::vector<BenchSubject>()
                                                : make_subjects(flags.backends, reporter);
    for (const std::string& argument : arguments) {
      models.push_back(find_model(argument, named, reporter));
    }
    subjects = subjects_of_models(flags, models, machine, reporter);
  }
  std::optional<ModelSource> reference;
  if (flags.evaluation_reference) {
    request.evaluation.reference = &reference.emplace(*flags.evaluation_reference, reporter);
  }
  for (const ModelSource& source : models) {
    if (flags.lora) request.lora = parse_adapter(flags.lora, source.model());
  }
  Bench bench(request, machine, std::move(subjects), invocation);
  return measurement.run(bench);
}

}  // namespace

void add_bench_command(Command& root) {
  const auto flags = std::make_shared<BenchFlags>();
  Command command = root.add_command(
      "bench", "Time a model on each backend, beside the machine's ceiling",
      "bench model.gguf --backend cpu --backend llama-bench=~/llama.cpp/build/bin/llama-bench");
  command.allow_many("MODEL", flags->models,
                     std::string(kModelHelp) +
                         "; several, or hf:OWNER/REPO:Q4_K_M,Q8_0, are compared; a named server "
                         "with one model needs none");
  command.repeatable(
      "--backend", "B", flags->backends,
      backend_syntax() + "; NAME:=B labels it; repeat it for more (default: all that are found)");
  flags->work.declare(command);
  flags->tuning.declare(command);
  command.repeatable("--eval", "CHECK", flags->evaluations,
                     "Also check the answers: math, perplexity");
  command.option("--eval-text", "FILE", flags->evaluation_text,
                 "The text for --eval perplexity (default: our own)");
  command.option("--eval-reference", "MODEL", flags->evaluation_reference,
                 "Measure the loss against this model (default: the most precise)");
  command.option("--lora", "FILE", flags->lora, kLoraHelp);
  command.flag("--with-plugin", flags->with_plugin, kWithPluginHelp);
  flags->source.declare(command);
  command.flag("--profile", flags->profile, "Split our engine's forward pass by operation");
  flags->measuring.declare(command,
                           "Time for each backend (default 20, unless -p, -n, -d or -r is given)");
  command.on_run([flags](Invocation& invocation) { return run_bench(*flags, invocation); });
}

}  // namespace dyno
