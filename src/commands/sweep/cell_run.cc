#include "commands/sweep/cell_run.h"

#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "base/error.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/bench_log.h"

namespace dyno::sweep {
namespace {

constexpr int64_t kLargestLogBytes = 64 * kMebibyte;
constexpr size_t kLongestHeldLineBytes = 64 * kKibibyte;
constexpr double kEndingSeconds = 3;
// For a client to end by itself after its worker, or for news of a worker's end to reach us.
constexpr double kWorkerNewsSeconds = 1;

Result blank_result(const Cell& cell, const std::string& test) {
  const std::string& backend = cell.environment->backend;
  Result result{.kind = ResultKind::kBench,
                .backend = to_lower(backend.substr(0, backend.find_first_of(":="))),
                .test = TestName::parse(test),
                .depth = cell.name.depth,
                .unit = Unit::kTokensPerSecond};
  cell.name.apply(result);
  return result;
}

// A list in the environment's flags makes several rows of one test. What differs names them.
void name_repeated_tests(std::vector<Result>& results) {
  std::set<std::string> keys;
  for (const Result& one : results) {
    for (const Result& other : results) {
      if (one.test != other.test || one.depth != other.depth) continue;
      for (const auto& [key, value] : one.settings) {
        if (!other.settings.contains(key) || other.settings.at(key) != value) keys.insert(key);
      }
    }
  }
  for (Result& result : results) {
    for (const std::string& key : keys) {
      const std::string before = result.settings.text(setting_key::kVariant);
      result.settings.set(setting_key::kVariant,
                          fmt::format("{}{}{}-{}", before, before.empty() ? "" : " ", key,
                                      property_text(result.settings, key)));
    }
  }
}

FileDescriptor create_log(const Path& path) {
  FileDescriptor log(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!log.is_open()) throw Error("cannot write {}: {}", path.string(), describe_errno(errno));
  return log;
}

class CellRun {
 public:
  CellRun(const Cell& cell, const Station& station, const Path& log)
      : cell_(cell),
        station_(station),
        command_(station.command_for(cell)),
        log_path_(log),
        log_(create_log(log)),
        process_(command_) {
    if (cell.name.uses_rpc) write_log(fmt::format("# link: {}\n", station.link().name()));
  }

  void run() {
    const Deadline deadline(cell_.deadline_seconds());
    try {
      std::optional<Deadline> last_chance;
      while (!process_.is_over() && !(last_chance && last_chance->has_passed())) {
        take(process_.read_some(deadline));
        if (!last_chance && !station_.has_all_workers()) last_chance.emplace(kWorkerNewsSeconds);
        if (logged_bytes_ + std::ssize(output_) > kLargestLogBytes) {
          stop_ = LogFailure{"crash", "it printed more than 64 MiB, and was stopped."};
          break;
        }
      }
      if (process_.is_over()) exit_ = process_.wait(Deadline(kEndingSeconds));
    } catch (const Timeout&) {
      stop_ = LogFailure{"timeout", fmt::format("it did not finish within {} s, and was stopped. "
                                                "If it is only slow, raise deadline_secs.",
                                                cell_.deadline_seconds())};
    }
    if (exit_ || cell_.environment->launcher.empty()) return;
    try {
      process_.wait(
          Deadline(kEndingSeconds));  // Its supervisor now ends it, before the next cell starts.
    } catch (const Timeout&) {
    }
  }

  std::vector<Result> results() {
    const std::vector<Result> rows = parsed_rows();
    const Words tests = cell_.tests();
    const bool has_all = std::all_of(tests.begin(), tests.end(), [&](const std::string& test) {
      return cell_.row_for(test, rows) != nullptr;
    });
    const bool ended_well = exit_ && (exit_->succeeded() || !cell_.environment->is_llama_bench());
    const std::optional<LogFailure> failure =
        has_all && ended_well ? std::nullopt : std::optional(diagnose());
    // As the scripts before us end a failed log.
    if (failure) {
      write_log(fmt::format(
          "\n✖ failed ({})\n",
          failure->cause == "timeout"
              ? "timeout"
              : fmt::format(
                    "exit {}",
                    exit_ ? exit_->code + (exit_->signal > 0 ? 128 + exit_->signal : 0) : 1)));
    }
    flush_log(unlogged_.size());
    std::vector<Result> results(rows.size());
    std::transform(rows.begin(), rows.end(), results.begin(),
                   [&](const Result& row) { return checked(row); });
    name_repeated_tests(results);
    for (const std::string& test : tests) {
      if (cell_.row_for(test, rows) == nullptr) {
        results.push_back(failed(test, failure.value_or(LogFailure{})));
      }
    }
    if (has_all && failure) results.push_back(failed("run", *failure));
    for (Result& result : results) station_.annotate(result);
    return results;
  }

 private:
  void write_log(std::string_view text) {
    logged_bytes_ += std::ssize(text);
    unlogged_ += text;
    // A secret is only recognised whole, so a line waits for its end.
    flush_log(unlogged_.size() > kLongestHeldLineBytes ? unlogged_.size()
                                                       : unlogged_.rfind('\n') + 1);
  }

  void flush_log(size_t bytes) {
    write_all(log_, without_secrets(std::string_view(unlogged_).substr(0, bytes)), log_path_);
    unlogged_.erase(0, bytes);
  }

  void take(const ChildProcess::Pieces& pieces) {
    output_ += pieces.output;
    errors_ += pieces.errors;
    write_log(pieces.errors);
    // The rows are on standard error too, as a table, where the program can do that.
    if (std::count(command_.words.begin(), command_.words.end(), "-oe") == 0) {
      write_log(pieces.output);
    }
  }

  std::vector<Result> parsed_rows() const {
    std::vector<Result> rows = read_bench_log(output_).rows;
    std::erase_if(rows, [](const Result& row) { return row.unit != Unit::kTokensPerSecond; });
    for (Result& row : rows) {
      row.basis =
          row.has_warning(WarningCode::kEstimatedTokens) ? Basis::kEstimated : Basis::kMeasured;
    }
    return rows;
  }

  Result failed(const std::string& test, const LogFailure& failure) const {
    Result result = blank_result(cell_, test);
    result.status = failure.cause == "timeout" ? Status::kTimeout : Status::kError;
    result.reason = failure.reason;
    result.metrics.set(metric_key::kCause, failure.cause);
    return result;
  }

  Result checked(Result row) const {
    cell_.name.apply(row);
    if (!cell_.name.uses_rpc) return row;
    const std::optional<LogFailure> sign = failure_in(errors_);
    std::string why = why_rpc_did_no_work(row, static_cast<int>(station_.workers().size()));
    // Some builds say so, and go on without that worker.
    if (errors_.find("Failed to connect to ") != std::string::npos ||
        errors_.find("version mismatch") != std::string::npos) {
      why = sign ? sign->reason : "a worker was not reached";
    }
    return why.empty() ? row
                       : failed(row.test.name(),
                                {"rpc", fmt::format("it ran, but is no RPC result: {}.", why)});
  }

  // A worker that died explains whatever the client did next.
  std::optional<LogFailure> dead_worker() const {
    for (const Deadline news(kWorkerNewsSeconds);
         cell_.name.uses_rpc && station_.has_all_workers() && !news.has_passed();) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    for (const std::unique_ptr<Worker>& worker : station_.workers()) {
      if (worker->is_alive()) continue;
      const std::string reason = worker->explain_death();
      const std::optional<LogFailure> sign = failure_in(reason);
      return LogFailure{sign && sign->cause != "crash" ? sign->cause : "rpc", reason};
    }
    return std::nullopt;
  }

  LogFailure diagnose() const {
    if (std::optional<LogFailure> death = dead_worker()) return *death;
    std::optional<LogFailure> failure = failure_in(errors_ + output_);
    if (!failure || (stop_ && failure->cause == "crash")) failure = stop_;
    const ProcessExit exit = exit_.value_or(ProcessExit{});
    const bool was_killed = exit.signal == SIGKILL || exit.code == 128 + SIGKILL;
    if (!failure) {
      const std::string ending = last_lines(errors_, 6);
      failure = {was_killed ? "out-of-memory" : "crash",
                 fmt::format("it {}{}.{}", (was_killed ? ProcessExit{0, SIGKILL} : exit).describe(),
                             exit.succeeded() ? " without all its results" : "",
                             ending.empty() ? "" : " Its log ends:\n" + ending)};
    }
    if (failure->cause != "rpc" && failure->cause != "timeout") return *failure;
    for (const std::unique_ptr<Worker>& worker : station_.workers()) {
      failure->reason += "\n" + worker->explain("still runs");
    }
    return *failure;
  }

  const Cell& cell_;
  const Station& station_;
  ProcessCommand command_;
  Path log_path_;
  FileDescriptor log_;  // The log exists before the program starts.
  ChildProcess process_;
  int64_t logged_bytes_ = 0;
  std::string unlogged_;
  std::string output_;
  std::string errors_;
  std::optional<ProcessExit> exit_;  // Unless we stopped it.
  std::optional<LogFailure> stop_;
};

}  // namespace

std::vector<Result> run_cell(const Cell& cell, const Station& station, const Path& log) {
  CellRun run(cell, station, log);
  run.run();
  return run.results();
}

std::vector<Result> unstarted_results(const Cell& cell, Status status, const std::string& reason) {
  std::vector<Result> results;
  for (const std::string& test : cell.tests()) {
    Result& result = results.emplace_back(blank_result(cell, test));
    result.status = status;
    result.reason = reason;
  }
  return results;
}

}  // namespace dyno::sweep
