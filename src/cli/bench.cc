#include "runner/bench.h"

#include <algorithm>

#include "base/environment.h"
#include "base/text.h"
#include "cli/flag_values.h"
#include "cli/measuring.h"
#include "model/model_library.h"

namespace dyno {
namespace {

constexpr int kMostParallel = 256;
constexpr double kLookupSeconds = 10;
constexpr int64_t kScoredTextBytes = 65536;  // More than the tokens that are scored.

struct BenchFlags {
  std::string model;
  std::vector<std::string> backends;
  std::vector<std::string> prompts;
  std::vector<std::string> generations;
  std::vector<std::string> depths;
  std::vector<std::string> threads;
  std::vector<std::string> parallels;
  std::vector<std::string> evaluations;
  std::optional<std::string> evaluation_text;
  std::optional<std::string> kv_type;
  std::optional<std::string> lora;
  bool profile = false;
  MeasuringFlags measuring;
};

// A size of 0 leaves the test out.
std::optional<std::vector<int>> parse_sizes(std::string_view flag,
                                            const std::vector<std::string>& texts) {
  if (texts.empty()) return std::nullopt;
  std::vector<int> sizes = parse_count_list(flag, texts, 0, kMostTokens);
  std::erase(sizes, 0);
  return sizes;
}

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
  BenchRequest request;
  request.prompt_sizes = parse_sizes("-p", flags.prompts);
  request.generation_sizes = parse_sizes("-n", flags.generations);
  if (!flags.depths.empty()) request.depths = parse_count_list("-d", flags.depths, 0, kMostTokens);
  if (!flags.threads.empty()) {
    request.thread_counts = parse_count_list("-t", flags.threads, 1, kMostThreads);
  }
  if (!flags.parallels.empty()) {
    request.parallels = parse_count_list("--parallel", flags.parallels, 1, kMostParallel);
  }
  request.evaluation = parse_evaluations(flags);
  request.options = flags.measuring.options();
  request.profile = flags.profile;
  if (flags.kv_type) request.kv_type = parse_cache_type(*flags.kv_type);
  request.check_memory = !flags.measuring.skip_memory_check;
  return request;
}

std::vector<Contender> choose_contenders(const BenchFlags& flags, Measurement& measurement) {
  const MeasuringFlags& measuring = flags.measuring;
  const bool only_ours =
      measuring.compare || measuring.save_baseline || flags.lora || flags.profile;
  std::vector<Contender> contenders = make_contenders(
      flags.backends.empty() && only_ours ? std::vector<std::string>{"cpu"} : flags.backends);
  const bool has_ours =
      std::any_of(contenders.begin(), contenders.end(),
                  [](const Contender& contender) { return contender.backend->kind() == "cpu"; });
  if (flags.profile && !has_ours) {
    throw UsageError("--profile looks inside our own engine. Add --backend cpu.");
  }
  if (const auto saved = measurement.saved_runtime(has_ours, contenders.size())) {
    contenders.insert(contenders.begin(), make_baseline_contender(*saved));
  }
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
  command.repeatable("--backend", "B", flags->backends,
                     "cpu, llama[:DEVICE][=FOLDER], llama-bench[=COMMAND], ollama[=URL] or "
                     "openai=URL; repeat it for more (default: all that are found)");
  command.repeatable("-p,--n-prompt", "N,..", flags->prompts,
                     "Prompt sizes, or ranges such as 64-512*2; 0 for none");
  command.repeatable("-n,--n-gen,--steps", "N,..", flags->generations,
                     "Tokens to generate; 0 for none");
  command.repeatable("-d,--n-depth", "N,..", flags->depths,
                     "Tokens already in the KV cache (default 0)");
  command.repeatable("-t,--threads", "N,..", flags->threads,
                     "Threads (default: one for each fast core)");
  command.repeatable("--parallel", "N,..", flags->parallels,
                     "Requests at once, to servers (default 1)");
  command.repeatable("--eval", "CHECK", flags->evaluations,
                     "Also check the answers: math, perplexity");
  command.option("--eval-text", "FILE", flags->evaluation_text, "The text for --eval perplexity");
  command.option("--kv-type", "T", flags->kv_type, kCacheTypeHelp);
  command.option("--lora", "FILE", flags->lora, kLoraHelp);
  command.flag("--profile", flags->profile, "Split our engine's forward pass by operation");
  flags->measuring.declare(command,
                           "Time for each backend (default 20, unless -p, -n, -d or -r is given)");
  command.on_run([flags](const auto& arguments) { return run_bench(*flags, arguments); });
}

}  // namespace dyno
