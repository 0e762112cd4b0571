#include "runner/bench.h"

#include "base/error.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/flag_values.h"
#include "runner/run_recorder.h"

namespace dyno {
namespace {

constexpr int kMostRounds = 10'000;

struct BenchFlags {
  std::string model;
  std::vector<std::string> backends;
  std::vector<std::string> prompts;
  std::vector<std::string> generations;
  std::vector<std::string> depths;
  std::vector<std::string> threads;
  std::optional<std::string> rounds;
  std::optional<std::string> kv_type;
  std::optional<std::string> budget;
  bool skip_memory_check = false;
  FormatFlags output;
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
  if (flags.rounds) request.rounds = parse_count("-r", *flags.rounds, 1, kMostRounds);
  if (flags.budget) request.budget_seconds = parse_seconds("--max-secs", *flags.budget);
  if (flags.kv_type) request.kv_type = parse_cache_type(*flags.kv_type);
  request.check_memory = !flags.skip_memory_check;
  return request;
}

ExitCode run_bench(const BenchFlags& flags, const std::vector<std::string>& arguments) {
  const Format format = flags.output.format();
  const BenchRequest request = parse_request(flags);
  std::vector<Contender> contenders = make_contenders(flags.backends);
  const ModelSource source(flags.model);
  const Machine machine = survey_machine();
  Bench bench(request, source, machine, std::move(contenders));
  RunRecorder recorder("bench", arguments, machine);
  bool interrupted = false;
  try {
    bench.run([&] { recorder.record(bench.results(), /*complete=*/false); });
  } catch (const Interrupted&) {
    interrupted = true;
  }
  recorder.record(bench.results(), !interrupted);
  print_output(render_run(recorder.run(), format, output_style()));
  if (recorder.is_saved()) {
    print_note(fmt::format("Saved. See it again with: llm-dyno show {}", recorder.run().id));
  }
  if (interrupted) return kInterrupted;
  return bench.any_failed() ? kFailed : kDone;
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
  command.option("-r,--rounds", "N", flags->rounds, "Rounds, each in a fresh process (default 6)");
  command.option("--max-secs", "S", flags->budget,
                 "Time for each backend (default 20, unless -p, -n, -d or -r is given)");
  command.option("--kv-type", "T", flags->kv_type, kCacheTypeHelp);
  command.flag("--no-memory-check", flags->skip_memory_check, kMemoryCheckHelp);
  flags->output.declare(command);
  command.on_run([flags](const auto& arguments) { return run_bench(*flags, arguments); });
}

}  // namespace dyno
