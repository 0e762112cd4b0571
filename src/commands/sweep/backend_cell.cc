#include <nlohmann/json.hpp>

#include "backends/launch/scripts.h"
#include "backends/registry.h"
#include "base/error.h"
#include "commands/bench/bench.h"
#include "commands/common/measuring.h"
#include "commands/common/work_flags.h"
#include "commands/sweep/cell_command.h"
#include "commands/sweep/cell_process.h"
#include "commands/sweep/cell_results.h"
#include "commands/sweep/cell_run.h"
#include "formats/run_document.h"
#include "measure/invocation.h"
#include "measure/run_recorder.h"
#include "results/result_json.h"
#include "results/run.h"

namespace dyno::sweep {
namespace {

// It is no Error, so that Bench does not take it for a failure of the backend.
class CellDeadlinePassed : public std::exception {};

// The settings go through bench's own flags, so they are checked and defaulted as they are there.
BenchRequest request_for(const Cell& cell) {
  const auto values = [&](const char* key) {
    return cell.settings.contains(key) ? Words{cell.settings.at(key)} : Words{};
  };
  const auto value = [&](const char* key) {
    return cell.settings.contains(key) ? std::optional(cell.settings.at(key)) : std::nullopt;
  };
  WorkFlags work;
  work.prompts = values(setting_name::kPrompt);
  work.generations = values(setting_name::kGenerate);
  work.depths = values(setting_name::kDepth);
  work.threads = values(setting_name::kThreads);
  work.kv_type = value(setting_name::kKvType);
  if (cell.environment->backend.capabilities().is_own_cpu_engine()) {
    work.layouts = values(setting_name::kLayout);
  }
  MeasuringFlags measuring;
  measuring.rounds = value(setting_name::kRepetitions);
  const TuningFlags tuning;
  BenchRequest request = work.request();
  request.options = measuring.options();
  request.profiles = tuning.profiles();
  request.tunes_at_startup = tuning.tunes_at_startup();
  return request;
}

// Load time and peak memory describe a process, and have no place in a matrix of tests. Nor has the
// perplexity of an --eval-reference, which is another model's, although its failure has.
std::vector<Result> test_results(std::vector<Result> results) {
  const std::string label = results.empty() ? "" : results.front().label;
  std::erase_if(results, [&](const Result& result) {
    return (result.kind == ResultKind::kEval && result.label != label && result.value) ||
           result.test == FixedTest::kLoad || result.test == FixedTest::kUpload ||
           result.test == FixedTest::kFirstForward || result.test == FixedTest::kMemory;
  });
  for (Result& result : results) result.id.clear();
  return results;
}

// Bench's hang limit ends a process that hangs. The cell's deadline is checked between processes.
std::vector<Result> run_in_this_process(const Cell& cell, const Machine& machine, CellLog& log,
                                        Invocation& invocation) {
  // The machine may have become idle since an earlier cell's probe was disturbed.
  invocation.disturbed_fingerprint().reset();
  const ModelSource source(cell.model->argument, invocation.reporter());
  std::vector<BenchSubject> subjects;
  subjects.emplace_back(make_backend(backend_of(cell), invocation.reporter()),
                        /*named=*/true);
  Bench bench(request_for(cell), machine, on_model(std::move(subjects), source), invocation);
  Run run = start_run(RunCommand::kBench, bench_arguments(cell), machine.properties());
  const Stopwatch stopwatch;
  try {
    bench.run([&] {
      if (stopwatch.seconds() > cell.deadline_seconds()) throw CellDeadlinePassed();
    });
  } catch (const CellDeadlinePassed&) {
    log.mark_failed(cause::kTimeout);
    return completed_results(cell, {}, missed_deadline(cell));
  }
  bench.report(run);
  run.complete = true;
  log.write(to_text(run_document(run), /*indented=*/true) + "\n");
  return completed_results(cell, test_results(std::move(run.results)), std::nullopt);
}

// The child's exit code adds nothing, since its results say which of them failed.
std::vector<Result> run_in_child(const Cell& cell, const PreparedEnvironment& environment,
                                 CellLog& log) {
  const CellOutput process = run_cell_process(cell, environment.command_for(cell),
                                              environment.workers(), LoggedStreams::kErrors, log);
  log.write(process.output);
  std::vector<Result> rows = test_results(results_in_run_document(process.output, "the output"));
  std::optional<LogFailure> failure;
  if (!has_every_test(cell, rows) || !process.exit) {
    failure = diagnose(process, environment.workers(), log);
  }
  return completed_results(cell, std::move(rows), failure);
}

}  // namespace

std::vector<Result> run_backend_cell(const Cell& cell, const PreparedEnvironment& environment,
                                     const Machine& machine, CellLog& log, Invocation& invocation) {
  log.write(fmt::format("# llm-dyno {}\n", shell_text({bench_arguments(cell)})));
  if (needs_child_process(cell)) return run_in_child(cell, environment, log);
  try {
    return run_in_this_process(cell, machine, log, invocation);
  } catch (const UsageError& refusal) {
    // Running it again would not help, so the cell is recorded as failed.
    log.write(fmt::format("error: {}\n", refusal.what()));
    log.mark_failed(cause::kCrash);
    return completed_results(cell, {}, LogFailure{cause::kCrash, refusal.what()});
  }
}

}  // namespace dyno::sweep
