#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <nlohmann/json.hpp>

#include "base/reporter.h"
#include "base/text.h"
#include "commands/commands.h"
#include "commands/common/flag_values.h"
#include "measure/invocation.h"
#include "results/result_json.h"
#include "store/result_store.h"

namespace dyno {
namespace {

constexpr int kListedRuns = 20;
constexpr int kOtherColumnsWidth = 48;
constexpr int kLeastModelWidth = 16;
constexpr size_t kMostNamedBackends = 3;

struct RunsFlags {
  std::optional<std::string> limit;
  bool json = false;
};

std::string as_json(const std::vector<RunSummary>& summaries) {
  Json runs = Json::array();
  for (const RunSummary& summary : summaries) {
    Json& run = runs.emplace_back(summary.run);
    run["model"] = summary.model;
    run["labels"] = summary.labels;
    run["result_count"] = summary.results;
    run["failure_count"] = summary.failures;
  }
  return to_text({{"schema", kResultSchema}, {"runs", runs}}, /*indented=*/true) + "\n";
}

// A terminal has room for only the start of a long name.
std::string model_cell(const std::string& model) {
  const int width = output_style().width;
  const auto room = static_cast<size_t>(std::max(kLeastModelWidth, width - kOtherColumnsWidth));
  if (width == 0 || model.size() <= room) return model;
  return model.substr(0, complete_utf8_length(model.substr(0, room - 1))) + "…";
}

std::string as_table(const std::vector<RunSummary>& summaries) {
  Page page;
  page.table.columns = {{"run"},
                        {"started", "UTC"},
                        {"command"},
                        {"model"},
                        {.title = "backends", .is_expendable = true},
                        {"state"}};
  for (const RunSummary& summary : summaries) {
    const char* ending = summary.failures > 0 ? "failures" : "done";
    // The month, the day and the time of day are enough to find a run by.
    const std::string started = replace_all(summary.run.started, "T", " ");
    page.table.rows.push_back({summary.run.id,
                               started.size() < 16 ? started : started.substr(5, 11),
                               summary.run.command.name(), model_cell(summary.model),
                               summary.labels.size() > kMostNamedBackends
                                   ? fmt::format("{} of them", summary.labels.size())
                                   : join(summary.labels, ", "),
                               summary.run.complete ? ending : "unfinished"});
  }
  return render_terminal(page, output_style());
}

ExitCode list_runs(const RunsFlags& flags, Invocation& invocation) {
  // A script gets every run unless it asks for fewer.
  const int usual = flags.json ? INT_MAX : kListedRuns;
  const int limit = flags.limit ? parse_count("--limit", *flags.limit, 1, INT_MAX) : usual;
  std::vector<RunSummary> summaries = invocation.store().list(int64_t{limit} + 1);
  const bool has_more = std::ssize(summaries) > limit;
  if (has_more) summaries.pop_back();
  print_output(flags.json ? as_json(summaries) : as_table(summaries), invocation.reporter());
  if (has_more && !flags.limit) {
    invocation.reporter().note("There are earlier runs; --limit N lists more.");
  }
  if (summaries.empty()) {
    invocation.reporter().note("No runs yet. Start with: llm-dyno bench synthetic:SmolLM2-135M");
  }
  return kDone;
}

}  // namespace

void add_runs_command(Command& root) {
  const auto flags = std::make_shared<RunsFlags>();
  Command command =
      root.add_command("runs", "List stored runs, the latest first", "runs --limit 10");
  command.option("--limit", "N", flags->limit, "The latest N (default 20, or all with --json)");
  command.flag("--json", flags->json, "Print JSON");
  command.on_run([flags](Invocation& invocation) { return list_runs(*flags, invocation); });
}

}  // namespace dyno
