#include <algorithm>

#include "base/text.h"
#include "commands/bisect/bisect_pages.h"

namespace dyno {
namespace {

// The culprit is said to explain only a part if its interval lies this far above the ends' ratio.
constexpr double kUnexplainedSlowdown = 0.02;
constexpr size_t kListedSuspects = 20;

const Comparison* comparison_in(const Run& run, const BisectStep& step) {
  const auto found =
      std::find_if(run.comparisons.begin(), run.comparisons.end(),
                   [&](const Comparison& own) { return own.candidate == step.result; });
  return found == run.comparisons.end() ? nullptr : &*found;
}

std::string interval_text(const Comparison& comparison) {
  if (!comparison.interval) return "-";
  return fmt::format("{:.3f}-{:.3f}", comparison.interval->low, comparison.interval->high);
}

std::string describe_ratio(const Run& run, const Comparison& comparison) {
  const Result* baseline = run.find_result(comparison.baseline);
  const int64_t depth = baseline == nullptr ? 0 : baseline->depth;
  return fmt::format("{}{} at {:.3f} times the speed of {} (95% interval {}, {} paired rounds)",
                     comparison.test, depth > 0 ? fmt::format(" at depth {}", depth) : "",
                     comparison.ratio, baseline == nullptr ? "its baseline" : baseline->label,
                     interval_text(comparison), comparison.rounds);
}

Page steps_page(const Run& run, const Bisection& bisection) {
  Page page{.heading = "Steps", .subheading = "A ratio is the commit's speed over the other's"};
  page.table.columns = {{"commit"},
                        {"step"},
                        {"found"},
                        {"against"},
                        {"ratio", "", true},
                        {"95%", "interval", true},
                        {"bad end's", "ratio", true},
                        {"rounds", "", true}};
  for (const BisectStep& step : bisection.steps) {
    auto& row = page.table.rows.emplace_back(
        std::vector{step.commit.short_hash(), step.stage.name(), step.finding.name()});
    const Comparison* comparison = comparison_in(run, step);
    const Result* baseline =
        comparison == nullptr ? nullptr : run.find_result(comparison->baseline);
    if (baseline == nullptr) continue;
    row.insert(
        row.end(),
        {baseline->label,
         fmt::format("{:.3f}{}", comparison->ratio, baseline->is_disturbed() ? "*" : ""),
         interval_text(*comparison), step.bad_ratio ? fmt::format("{:.3f}", *step.bad_ratio) : "",
         std::to_string(comparison->rounds)});
  }
  return page;
}

std::vector<std::string> why_no_suspect(const Run& run, const Bisection& bisection,
                                        const Comparison& ends) {
  if (!run.complete) return {"The bisect is unfinished. Run the same command to go on."};
  const std::string figure = "The bad commit runs " + describe_ratio(run, ends) + ".";
  if (bisection.steps.front().finding == BisectFinding::kSlow) {
    return {figure,
            "No one commit could be confirmed as slower than its parent. The slowdown may be "
            "spread over many; the steps show where it lies."};
  }
  if (bisection.steps.front().finding == BisectFinding::kUnsure) {
    return {"The two ends could not be told apart.",
            figure + " Use longer tests, with -p and -n, or a quieter machine."};
  }
  return {
      "The bad commit is not slower than the good one, so there is nothing to search.",
      figure + " Try the test that you saw slow down, with -p, -n and -d, or a lower --threshold."};
}

std::vector<std::string> conclusion(const Run& run, const Bisection& bisection) {
  if (run.comparisons.empty()) return {};
  const Comparison& ends = run.comparisons.front();
  const auto confirmed = std::find_if(run.comparisons.rbegin(), run.comparisons.rend(),
                                      std::mem_fn(&Comparison::confirmed));
  if (bisection.suspects.empty() || confirmed == run.comparisons.rend()) {
    return why_no_suspect(run, bisection, ends);
  }
  const size_t count = bisection.suspects.size();
  std::string first = count == 1 ? "The first slower commit is:"
                                 : fmt::format(
                                       "The first slower commit is one of these {}, of which only "
                                       "the last could be run:",
                                       count);
  for (size_t index = count - std::min(count, kListedSuspects); index < count; ++index) {
    first +=
        fmt::format("\n{}  {}", bisection.suspects[index].hash, bisection.suspects[index].subject);
  }
  std::vector<std::string> lines{first, fmt::format("{} runs {}.", count == 1 ? "It" : "That one",
                                                    describe_ratio(run, *confirmed))};
  if (ends.interval && confirmed->interval &&
      confirmed->interval->low > ends.interval->high + kUnexplainedSlowdown) {
    lines.push_back(
        fmt::format("That is only a part of the slowdown between the ends, which is to {:.3f}. "
                    "Bisect the commits on each side of it for the rest.",
                    ends.ratio));
  }
  return lines;
}

}  // namespace

RunPages bisect_pages(const Run& run, Medium medium) {
  if (!run.bisection) return {};
  Run finished = run;
  finished.complete = true;  // The conclusion says so if it is not.
  RunPages pages{.results = {steps_page(run, *run.bisection)},
                 .problems = problem_notes(finished, failures_in(medium)),
                 .conclusion = conclusion(run, *run.bisection)};
  if (run.results.empty()) return pages;
  pages.ends_with_markdown = !run.bisection->suspects.empty();
  const Properties& settings = run.results.front().settings;
  pages.builds = {
      fmt::format("Good is {} and bad is {}. Each commit was built by:\n{}",
                  Commit{run.bisection->good}.short_hash(), Commit{run.bisection->bad}.short_hash(),
                  settings.text(setting_key::kBuildCommand)),
      fmt::format("Backend: {}, {}, {} KV cache", settings.text(setting_key::kCommand),
                  counted(settings.text(setting_key::kThreads), "thread"),
                  settings.text(setting_key::kKvType))};
  return pages;
}

}  // namespace dyno
