#include "runner/bench.h"
#include "backends/runtime_backend.h"

#include <algorithm>

#include "backends/llama_bench.h"
#include "base/environment.h"
#include "base/text.h"
#include "cli/flag_values.h"
#include "cli/measuring.h"
#include "cli/work_flags.h"
#include "model/model_library.h"

namespace dyno {
namespace {

constexpr double kLookupSeconds = 10;
constexpr int64_t kScoredTextBytes = 65536;  // More than the tokens that are scored.

struct BenchFlags {
  std::string model;
  std::vector<std::string> backends;
  WorkFlags work;
  TuningFlags tuning;
  std::vector<std::string> evaluations;
  std::optional<std::string> evaluation_text;
  std::optional<std::string> lora;
  bool profile = false;
  bool with_plugin = false;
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
  if (scores != flags.evaluation_text.has_value()) {
    throw UsageError("--eval perplexity and --eval-text FILE go together. Give both.");
  }
  if (!scores) return request;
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

// Each llama-bench is followed by itself with the plug-in.
std::vector<Contender> with_plugin_twins(std::vector<Contender> plain) {
  std::vector<Contender> all;
  for (Contender& contender : plain) {
    const Contender& added = all.emplace_back(std::move(contender));
    if (added.backend->kind() != "llama-bench") continue;
    Contender twin(make_llama_bench_backend(property_text(added.backend->settings(), "command"),
                                            /*with_plugin=*/true),
                   /*named=*/true);
    twin.label = added.label + "+plugin";
    all.push_back(std::move(twin));
  }
  if (all.size() == plain.size()) {
    throw UsageError("--with-plugin runs llama-bench twice. Add --backend llama-bench=PATH.");
  }
  return all;
}

std::vector<Contender> choose_contenders(const BenchFlags& flags, Measurement& measurement) {
  const MeasuringFlags& measuring = flags.measuring;
  const bool only_ours =
      measuring.compare || measuring.save_baseline || flags.lora || flags.profile;
  std::vector<Contender> contenders = make_contenders(
      flags.backends.empty() && only_ours ? std::vector<std::string>{"cpu"} : flags.backends);
  if (flags.with_plugin) contenders = with_plugin_twins(std::move(contenders));
  const bool has_ours =
      std::any_of(contenders.begin(), contenders.end(),
                  [](const Contender& contender) { return contender.backend->kind() == "cpu"; });
  const auto is_ours = [](const Contender& contender) {
    return is_our_engine(contender.backend->kind());
  };
  if (flags.profile && std::none_of(contenders.begin(), contenders.end(), is_ours)) {
    throw UsageError("--profile looks inside our own engine. Add --backend cpu or cuda.");
  }
  if (!flags.with_plugin && std::none_of(contenders.begin(), contenders.end(), is_ours)) {
    refuse_flags("a run without our kernels",
                 {{"--tuning", flags.tuning.mode.has_value()},
                  {"--tuning-folder", flags.tuning.folder.has_value()}});
  }
  if (const auto saved = measurement.saved_runtime(has_ours, contenders.size())) {
    contenders.insert(contenders.begin(), make_baseline_contender(*saved));
    contenders.front().profiles = flags.tuning.profiles().empty() ? Path() : profiles_of(*saved);
  }
  measurement.keep_profiles(flags.tuning.profiles());
  return contenders;
}

ModelSource find_model(const std::string& argument, const std::vector<Contender>& contenders) {
  try {
    return ModelSource(argument);
  } catch (const ModelNotFound& failure) {
    std::string reasons = failure.what();
    ModelSource served(argument, reasons);
    for (const Contender& contender : contenders) {
      if (!contender.backend->is_server()) continue;
      Standing lookup;
      // One that was named gets a row, which says why if it has not the model.
      if (!contender.asked_for) {
        lookup.attempt([&] { contender.backend->prepare(served, Deadline(kLookupSeconds)); });
      }
      if (lookup.is_running()) return served;
      reasons += fmt::format("\n{}: {}", contender.label, lookup.reason);
    }
    throw Error("{}", reasons);
  }
}

ExitCode run_bench(const BenchFlags& flags, const std::vector<std::string>& arguments) {
  BenchRequest request = parse_request(flags);
  const Machine machine = survey_machine_and_gpus();
  Measurement measurement(flags.measuring, "bench", arguments, machine);
  std::vector<Contender> contenders = choose_contenders(flags, measurement);
  const ModelSource source = find_model(flags.model, contenders);
  if (flags.lora) request.lora = parse_adapter(flags.lora, source.model());
  Bench bench(request, source, machine, std::move(contenders));
  return measurement.run(bench);
}

}  // namespace

void add_bench_command(Command& root) {
  const auto flags = std::make_shared<BenchFlags>();
  Command command = root.add_command(
      "bench", "Time a model on each backend, beside the machine's ceiling",
      "bench model.gguf --backend cpu --backend llama-bench=~/llama.cpp/build/bin/llama-bench");
  command.require("MODEL", flags->model, kModelHelp);
  command.repeatable(
      "--backend", "B", flags->backends,
      "cpu, cuda[:DEVICE], llama[:DEVICE][=FOLDER], llama-bench[=COMMAND], "
      "ollama[=URL] or openai=URL; repeat it for more (default: all that are found)");
  flags->work.declare(command);
  flags->tuning.declare(command);
  command.repeatable("--eval", "CHECK", flags->evaluations,
                     "Also check the answers: math, perplexity");
  command.option("--eval-text", "FILE", flags->evaluation_text, "The text for --eval perplexity");
  command.option("--lora", "FILE", flags->lora, kLoraHelp);
  command.flag("--with-plugin", flags->with_plugin,
               "Run each llama-bench again on our kernels, and compare the two");
  command.flag("--profile", flags->profile, "Split our engine's forward pass by operation");
  flags->measuring.declare(command,
                           "Time for each backend (default 20, unless -p, -n, -d or -r is given)");
  command.on_run([flags](const auto& arguments) { return run_bench(*flags, arguments); });
}

}  // namespace dyno
