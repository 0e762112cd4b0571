#include "runner/bench.h"

#include <algorithm>

#include "cli/flag_values.h"
#include "cli/measuring.h"

namespace dyno {
namespace {

struct BenchFlags {
  std::string model;
  std::vector<std::string> backends;
  std::vector<std::string> prompts;
  std::vector<std::string> generations;
  std::vector<std::string> depths;
  std::vector<std::string> threads;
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

BenchRequest parse_request(const BenchFlags& flags) {
  BenchRequest request;
  request.prompt_sizes = parse_sizes("-p", flags.prompts);
  request.generation_sizes = parse_sizes("-n", flags.generations);
  if (!flags.depths.empty()) request.depths = parse_count_list("-d", flags.depths, 0, kMostTokens);
  if (!flags.threads.empty()) {
    request.thread_counts = parse_count_list("-t", flags.threads, 1, kMostThreads);
  }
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
  if (has_ours && measuring.compare) {
    contenders.insert(contenders.begin(),
                      make_baseline_contender(measurement.load_saved_runtime()));
  }
  if (has_ours) return contenders;
  if (flags.profile) throw UsageError("--profile looks inside our own engine. Add --backend cpu.");
  const bool gates_on_first = measuring.compare == kDefaultBaselineName && contenders.size() > 1;
  if (measuring.save_baseline || (measuring.compare && !gates_on_first)) {
    throw UsageError(
        "a saved baseline is a copy of our own runtime. To compare two llama-bench builds, name "
        "both: "
        "--backend llama-bench=OLD --backend llama-bench=NEW --compare");
  }
  return contenders;
}

ExitCode run_bench(const BenchFlags& flags, const std::vector<std::string>& arguments) {
  BenchRequest request = parse_request(flags);
  const Machine machine = survey_machine();
  Measurement measurement(flags.measuring, "bench", arguments, machine);
  std::vector<Contender> contenders = choose_contenders(flags, measurement);
  const ModelSource source(flags.model);
  request.lora = parse_adapter(flags.lora, source.model());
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
                     "cpu or llama-bench[=COMMAND]; repeat it for more (default: both)");
  command.repeatable("-p,--n-prompt", "N,..", flags->prompts,
                     "Prompt sizes, or ranges such as 64-512*2; 0 for none");
  command.repeatable("-n,--n-gen,--steps", "N,..", flags->generations,
                     "Tokens to generate; 0 for none");
  command.repeatable("-d,--n-depth", "N,..", flags->depths,
                     "Tokens already in the KV cache (default 0)");
  command.repeatable("-t,--threads", "N,..", flags->threads,
                     "Threads (default: one for each fast core)");
  command.option("--kv-type", "T", flags->kv_type, kCacheTypeHelp);
  command.option("--lora", "FILE", flags->lora, kLoraHelp);
  command.flag("--profile", flags->profile, "Split our engine's forward pass by operation");
  flags->measuring.declare(command,
                           "Time for each backend (default 20, unless -p, -n, -d or -r is given)");
  command.on_run([flags](const auto& arguments) { return run_bench(*flags, arguments); });
}

}  // namespace dyno
