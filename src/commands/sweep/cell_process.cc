#include "commands/sweep/cell_process.h"

#include "base/error.h"
#include "base/os/interrupt.h"
#include "base/os/process.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/sweep/cell_results.h"

namespace dyno::sweep {
namespace {

constexpr int64_t kLargestLogBytes = 64 * kMebibyte;
constexpr double kEndingSeconds = 3;
// A client has this long to end by itself after a worker dies, and the news as long to reach us.
constexpr double kWorkerNewsSeconds = 1;
constexpr double kWorkerPollSeconds = 0.02;

// The death of a worker explains whatever the client did next.
std::optional<LogFailure> dead_worker(const WorkerPool& workers) {
  const Deadline news(kWorkerNewsSeconds);
  while (!workers.running().empty() && workers.are_all_alive() && !news.has_passed()) {
    pause_for(kWorkerPollSeconds);
  }
  for (const std::unique_ptr<Worker>& worker : workers.running()) {
    if (worker->is_alive()) continue;
    const std::string reason = worker->explain_death();
    const std::optional<LogFailure> sign = failure_in(reason);
    return LogFailure{sign && sign->cause != cause::kCrash ? sign->cause : cause::kRpc, reason};
  }
  return std::nullopt;
}

// Only the exit status is left to go by when the output shows no known failure.
LogFailure failure_by_exit(const CellOutput& process) {
  const ProcessExit exit = process.exit.value_or(ProcessExit{});
  const bool was_killed = exit.signal == kKillSignal || exit.code == kShellSignalBase + kKillSignal;
  const std::string ending = last_lines(process.errors, 6);
  return {was_killed ? cause::kOutOfMemory : cause::kCrash,
          fmt::format("it {}{}.{}", (was_killed ? ProcessExit{0, kKillSignal} : exit).describe(),
                      exit.succeeded() ? " without all its results" : "",
                      ending.empty() ? "" : " Its log ends:\n" + ending)};
}

LogFailure find_failure(const CellOutput& process, const WorkerPool& workers) {
  if (std::optional<LogFailure> death = dead_worker(workers)) return *death;
  std::optional<LogFailure> sign = failure_in(process.errors + process.output);
  if (!sign || (process.why_stopped && sign->cause == cause::kCrash)) sign = process.why_stopped;
  LogFailure failure = sign ? *sign : failure_by_exit(process);
  if (failure.cause != cause::kRpc && failure.cause != cause::kTimeout) return failure;
  for (const std::unique_ptr<Worker>& worker : workers.running()) {
    failure.reason += "\n" + worker->explain("still runs");
  }
  return failure;
}

int shell_status(const ProcessExit& exit) {
  return exit.code + (exit.signal > 0 ? kShellSignalBase + exit.signal : 0);
}

}  // namespace

CellOutput run_cell_process(const Cell& cell, const ProcessCommand& command,
                            const WorkerPool& workers, LoggedStreams logged, CellLog& log) {
  ChildProcess process(command);
  CellOutput seen;
  const Deadline deadline(cell.deadline_seconds());
  try {
    std::optional<Deadline> last_chance;
    while (!process.is_over() && !(last_chance && last_chance->has_passed())) {
      const ChildProcess::Pieces pieces = process.read_some(deadline);
      seen.output += pieces.output;
      seen.errors += pieces.errors;
      log.write(pieces.errors);
      if (logged == LoggedStreams::kBoth) log.write(pieces.output);
      if (!last_chance && !workers.are_all_alive()) last_chance.emplace(kWorkerNewsSeconds);
      if (log.bytes() + std::ssize(seen.output) > kLargestLogBytes) {
        seen.why_stopped = {cause::kCrash, "it printed more than 64 MiB, and was stopped."};
        break;
      }
    }
    if (process.is_over()) seen.exit = process.wait(Deadline(kEndingSeconds));
  } catch (const Timeout&) {
    seen.why_stopped = missed_deadline(cell);
  }
  if (seen.exit || cell.environment->launcher.empty()) return seen;
  try {
    // Waiting closes its input, so its supervisor ends it before the next cell starts.
    process.wait(Deadline(kEndingSeconds));
  } catch (const Timeout&) {
  }
  return seen;
}

LogFailure diagnose(const CellOutput& process, const WorkerPool& workers, CellLog& log) {
  LogFailure failure = find_failure(process, workers);
  log.mark_failed(failure.cause == cause::kTimeout
                      ? cause::kTimeout
                      : fmt::format("exit {}", process.exit ? shell_status(*process.exit) : 1));
  return failure;
}

}  // namespace dyno::sweep
