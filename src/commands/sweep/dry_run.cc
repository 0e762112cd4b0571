#include "backends/llama_bench/command.h"
#include "base/text.h"
#include "commands/sweep/cell_command.h"
#include "commands/sweep/sweep.h"

namespace dyno::sweep {
namespace {

std::string comment(const std::string& text) {
  std::string line = "# " + text;
  std::erase(line, '\n');
  return line + "\n";
}

// A launcher is not run: it might start a container or queue a job.
std::string help_without_side_effects(const Environment& environment) {
  if (!environment.launcher.empty() || !environment.is_llama_bench()) return "";
  try {
    const std::string help =
        run_briefly(environment_command(environment, environment.llama_bench, {"--help"})).output;
    return help_line(help, "-m").empty() ? "" : help;
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

std::string dry_run(const Plan& plan, const std::vector<Cell>& cells) {
  std::string text =
      comment(fmt::format("{} cells, with logs in {}", cells.size(), plan.results.string()));
  const Environment* environment = nullptr;
  std::string help;
  Words endpoints;
  for (const Cell& cell : cells) {
    if (std::exchange(environment, cell.environment) != cell.environment) {
      help = help_without_side_effects(*environment);
      text +=
          "\n" +
          comment(environment->name +
                  (help.empty() && environment->is_llama_bench()
                       ? ". Flags are a recent llama-bench's; a real run asks this one for its own."
                       : ""));
      endpoints.clear();
      for (size_t index = 0; environment->uses_workers && index < plan.workers.size(); ++index) {
        const ServerRecipe recipe{plan.workers[index], *environment, plan.link};
        const std::string port = fmt::format("PORT{}", index + 1);
        text += shell_text(recipe.command(recipe.candidates().front(), port)) + "\n";
        endpoints.push_back(recipe.endpoint(port));
      }
    }
    text += comment(fmt::format("{}, within {} s", cell.name.text(), cell.deadline_seconds()));
    try {
      text += shell_text(cell_command(cell, Station(plan, *environment).program_name(),
                                      help.empty() ? assumed_help() : help, endpoints)) +
              "\n";
    } catch (const Unavailable& failure) {
      text += comment(fmt::format("It cannot run: {}", failure.what()));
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
