#include "commands/sweep/dry_run.h"

#include <optional>

#include "backends/launch/scripts.h"
#include "base/error.h"
#include "commands/sweep/cell_command.h"
#include "commands/sweep/environment.h"

namespace dyno::sweep {
namespace {

std::string comment(const std::string& text) {
  std::string line = "# " + text;
  std::erase(line, '\n');
  return line + "\n";
}

// A launcher is not run, because it might start a container or queue a job.
std::optional<LlamaBenchDialect> ask_for_dialect(const Environment& environment) {
  if (!environment.launcher.empty() || !environment.is_llama_bench()) return std::nullopt;
  try {
    const LlamaBenchDialect dialect(
        run_briefly(llama_bench_command(environment, environment.llama_bench, {"--help"})).text);
    return dialect.has_flag("-m") ? std::optional(dialect) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Lists one environment: its servers first, and then each cell that it is asked for.
class EnvironmentListing {
 public:
  EnvironmentListing(const Plan& plan, const Environment& environment)
      : program_(program_name(environment)) {
    const std::optional<LlamaBenchDialect> asked = ask_for_dialect(environment);
    dialect_ = asked.value_or(LlamaBenchDialect::recent());
    heading_ =
        comment(environment.name +
                (!asked && environment.is_llama_bench()
                     ? ". Flags are a recent llama-bench's; a real run asks this one for its own."
                     : ""));
    const WorkerPool workers(plan, environment);
    for (const ServerLaunch& launch : workers.launches()) {
      const std::string port = fmt::format("PORT{}", endpoints_.size() + 1);
      heading_ += shell_text(launch.command(launch.candidates().front(), port)) + "\n";
      endpoints_.push_back(launch.endpoint(port));
    }
  }

  const std::string& heading() const { return heading_; }

  std::string lines_of(const Cell& cell) const {
    const std::string title =
        comment(fmt::format("{}, within {} s", cell.name.text(), cell.deadline_seconds()));
    try {
      return title + shell_text(command_of(cell)) + "\n";
    } catch (const Unavailable& failure) {
      return title + comment(fmt::format("It cannot run: {}", failure.what()));
    }
  }

 private:
  // A cell that runs in this process is shown as the command that does the same work.
  ProcessCommand command_of(const Cell& cell) const {
    if (cell.environment->is_llama_bench()) {
      return llama_bench_command(cell, program_, dialect_, endpoints_);
    }
    if (needs_child_process(cell)) return child_bench_command(cell, program_);
    Words words = bench_arguments(cell);
    words.insert(words.begin(), program_);
    return {words};
  }

  std::string program_;
  LlamaBenchDialect dialect_;
  Words endpoints_;
  std::string heading_;
};

}  // namespace

std::string dry_run(const Plan& plan, const std::vector<Cell>& cells) {
  std::string text =
      comment(fmt::format("{} cells, with logs in {}", cells.size(), plan.results.string()));
  for (auto cell = cells.begin(); cell != cells.end();) {
    const Environment* environment = cell->environment;
    const EnvironmentListing listing(plan, *environment);
    text += "\n" + listing.heading();
    for (; cell != cells.end() && cell->environment == environment; ++cell) {
      text += listing.lines_of(*cell);
    }
  }
  if (text.find(kSupervisorName) == std::string::npos) return text;
  return text + "\n" +
         comment(fmt::format("{} stands for this script, which ends its program when its input "
                             "closes or falls silent:",
                             kSupervisorName)) +
         comment(supervisor_script());
}

}  // namespace dyno::sweep
