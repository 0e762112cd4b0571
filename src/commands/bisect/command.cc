#include "analysis/memory_check.h"
#include "commands/bisect/bisect.h"
#include "commands/common/flag_values.h"
#include "commands/common/measuring.h"
#include "commands/common/work_flags.h"

namespace dyno {
namespace {

struct BisectFlags {
  std::string model;
  std::string repository;
  std::string good;
  std::string bad;
  std::string build;
  std::string backend;
  WorkFlags work;
  MeasuringFlags measuring;
};

std::vector<Commit> commits_between(const bisect::Repository& repository,
                                    const BisectFlags& flags) {
  const Commit good = repository.resolve(flags.good, "--good");
  const Commit bad = repository.resolve(flags.bad, "--bad");
  if (good.hash == bad.hash) {
    throw UsageError(
        "--good and --bad are the same commit. Give an earlier, faster one as --good.");
  }
  std::vector<Commit> line = repository.line_between(good, bad);
  if (!line.empty()) return line;
  if (!repository.line_between(bad, good).empty()) {
    throw UsageError("--good comes after --bad. Give the earlier, faster commit as --good.");
  }
  throw UsageError("--good is not an ancestor of --bad. {}",
                   repository.is_shallow() ? "The clone is shallow, so run 'git fetch --unshallow'."
                                           : "Give it the commit that 'git merge-base' prints.");
}

Workload bisected_workload(const WorkFlags& flags, const Machine& machine) {
  const BenchRequest request = flags.request();
  if (request.thread_counts.size() > 1) throw UsageError("'bisect' takes one thread count for -t.");
  Workload workload = request.workload();
  if (workload.tests().empty()) throw UsageError("-p 0 and -n 0 leave nothing to measure.");
  workload.threads =
      request.thread_counts.empty() ? machine.placement.default_threads : request.thread_counts[0];
  workload.machine_has_gpu = !machine.gpus.empty();
  return workload;
}

ExitCode run_bisect(const BisectFlags& flags, Invocation& invocation) {
  const BackendSpec backend = BackendSpec::parse(flags.backend);
  bisect::require_buildable(backend);
  const RoundOptions options = flags.measuring.options();
  const bisect::Repository repository(expand_home(flags.repository));
  std::vector<Commit> line = commits_between(repository, flags);
  const Machine machine = survey_machine_and_gpus(invocation.reporter());
  Workload workload = bisected_workload(flags.work, machine);
  Measurement measurement(flags.measuring, RunCommand::kBisect, machine, invocation);
  const ModelSource source(flags.model, invocation.reporter());
  if (!flags.measuring.skip_memory_check && machine.gpus.empty()) {
    const std::string shortfall = memory_shortfall(
        source.model(), {workload.kv_type, workload.context(), 1}, free_memory_bytes());
    if (!shortfall.empty()) throw Error("{}", shortfall);
  }
  workload.model = source.file();
  bisect::Bisect experiment({std::move(line), backend, flags.build, workload, options}, repository,
                            source, machine, invocation);
  return measurement.run(experiment);
}

}  // namespace

void add_bisect_command(Command& root) {
  const auto flags = std::make_shared<BisectFlags>();
  Command command = root.add_command(
      "bisect", "Find the commit that made an engine slower",
      "bisect model.gguf --repo llama.cpp --good b6000 --bad master --build 'cmake -B build && "
      "cmake --build build -j -t llama-bench' --backend llama-bench=build/bin/llama-bench");
  command.require("MODEL", flags->model, kModelHelp);
  command.require("--repo", flags->repository, "The git repository, which is only read", "DIR");
  command.require("--good", flags->good, "A commit that is fast", "REV");
  command.require("--bad", flags->bad, "A later one that is slow", "REV");
  command.require("--build", flags->build, "The shell command that builds a fresh checkout",
                  "COMMAND");
  command.require("--backend", flags->backend,
                  "llama-bench=COMMAND or llama-server=COMMAND, by its path in that checkout", "B");
  flags->work.declare_tests(command);
  MeasuringFlags& measuring = flags->measuring;
  command.option("--threshold", "P%", measuring.threshold,
                 "The least slowdown to look for (default 3%)");
  command.option("--cooldown", "S", measuring.cooldown, "Pause between rounds");
  command.flag("--no-memory-check", measuring.skip_memory_check, kMemoryCheckHelp);
  measuring.output.declare(command);
  measuring.report.declare_html(command);
  command.on_run([flags](Invocation& invocation) { return run_bisect(*flags, invocation); });
}

}  // namespace dyno
