#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <span>

#include "base/text.h"
#include "commands/common/run_pages.h"
#include "measure/baseline.h"
#include "results/run.h"

namespace dyno {
namespace {

struct ComparedRow {
  const Comparison* comparison;
  const Result* baseline;
  const Result* candidate;

  bool crosses_engines() const {
    return comparison->paired && baseline->backend != candidate->backend;
  }
};

using ComparedRows = std::span<const ComparedRow>;

std::string threads_of(const ComparedRow& line) {
  return line.candidate->settings.text(setting_key::kThreads);
}

std::string load_of(const ComparedRow& line) {
  return load_text(*line.candidate);
}

std::string candidate_of(const ComparedRow& line) {
  return line.candidate->label;
}

std::string baseline_of(const ComparedRow& line) {
  return line.baseline->label;
}

// Within one run, the labels tell its models apart.
std::string model_of(const ComparedRow& line) {
  return line.candidate->kind == ResultKind::kBench && !line.comparison->paired
             ? line.candidate->model
             : "";
}

bool varies(ComparedRows lines, std::string (*trait)(const ComparedRow&)) {
  return std::any_of(lines.begin(), lines.end(),
                     [&](const ComparedRow& line) { return trait(line) != trait(lines.front()); });
}

// A server has no thread count, and its label tells its rows from the others.
bool has_several_thread_counts(ComparedRows lines) {
  std::set<std::string> counts;
  for (const ComparedRow& line : lines) counts.insert(threads_of(line));
  counts.erase("");
  return counts.size() > 1;
}

// Counts the verdicts, as in "1 slower, 2 same".
std::string tally_of(ComparedRows lines) {
  std::map<Verdict, int> totals;
  for (const ComparedRow& line : lines) ++totals[line.comparison->verdict];
  std::vector<std::string> counts;
  counts.reserve(totals.size());
  for (const auto& [verdict, count] : totals) {
    counts.push_back(fmt::format("{} {}", count, verdict_name(verdict)));
  }
  return join(counts, ", ");
}

std::string heading_of(const Run& run, ComparedRows lines) {
  const std::string name = run.baseline.text(baseline_key::kName);
  std::string against = varies(lines, baseline_of) ? "their baselines" : baseline_of(lines.front());
  if (const std::string saved = run.baseline.text(baseline_key::kSaved); !saved.empty()) {
    against = name.empty()
                  ? fmt::format("run {} of {}", run.baseline.text(baseline_key::kRun), saved)
                  : fmt::format("baseline '{}' of {}", name, saved);
  }
  const bool names_candidate = lines.front().crosses_engines() && !varies(lines, candidate_of);
  return fmt::format("{} {}: {}",
                     names_candidate ? candidate_of(lines.front()) + " against" : "Against",
                     against, tally_of(lines));
}

// Whether the ratio of the two medians lies far from a paired ratio.
bool belies_medians(const ComparedRow& line) {
  constexpr double kFar = 0.1;
  if (!line.comparison->paired || !line.baseline->value || !line.candidate->value) return false;
  const double ratio = line.candidate->value.value() / line.baseline->value.value();
  return std::abs(std::log((is_time(line.candidate->unit) ? 1 / ratio : ratio) /
                           line.comparison->ratio)) > kFar;
}

std::vector<std::string> notes_of(const Run& run, ComparedRows lines) {
  std::vector<std::string> notes;
  std::set<std::string> reasons;
  for (const ComparedRow& line : lines) {
    const std::string& reason = line.comparison->reason;
    if (!reason.empty() && reasons.insert(reason).second) {
      notes.push_back("Inconclusive: " + reason);
    }
  }
  if (std::any_of(lines.begin(), lines.end(), belies_medians)) {
    notes.emplace_back(
        "The machine's speed moved between rounds. Trust these ratios, each of turns that ran side "
        "by side, over the medians of the speeds.");
  }
  if (lines.front().comparison->paired) return notes;
  notes.push_back(fmt::format(
      "These runs were not interleaved, so each interval takes both runs' own and is widened by "
      "{:g}% for what the machine may have done between them.",
      100 * kBetweenRunsAllowance));
  if (run.differences.empty()) notes.emplace_back("The machine and the settings are the same.");
  for (const std::string& difference : run.differences) notes.push_back("Differs in " + difference);
  return notes;
}

// A row's title names only what tells it from the other rows of the same test.
struct TitleParts {
  bool load;
  bool model;
  bool threads;
  bool candidate;
  bool baseline;
};

std::string title_of(const ComparedRow& line, const TitleParts& parts) {
  std::string title = line.comparison->test;
  if (line.candidate->depth > 0) title += fmt::format(" at depth {}", line.candidate->depth);
  if (const std::string parallel = line.candidate->settings.text(setting_key::kParallel);
      !parallel.empty()) {
    title += ", " + parallel + " at once";
  }
  if (line.candidate->settings.has(setting_key::kTurns)) {
    title = line.candidate->settings.text(setting_key::kTurns) + " " + title;
  }
  if (parts.load) title += ", " + load_of(line);
  if (parts.model && !model_of(line).empty()) title = model_of(line) + " " + title;
  if (parts.threads && !threads_of(line).empty()) {
    title += ", " + counted(threads_of(line), "thread");
  }
  if (parts.candidate || parts.baseline) title += ", " + candidate_of(line);
  if (parts.baseline && baseline_of(line) != candidate_of(line)) {
    title += " against " + baseline_of(line);
  }
  return title;
}

}  // namespace

Page comparison_page(const Run& run) {
  std::map<std::string_view, const Result*> by_id;
  for (const Result& result : run.results) by_id.emplace(result.id, &result);
  std::vector<ComparedRow> lines;
  for (const Comparison& comparison : run.comparisons) {
    const ComparedRow line{&comparison, by_id[comparison.baseline], by_id[comparison.candidate]};
    if (line.baseline != nullptr && line.candidate != nullptr) lines.push_back(line);
  }
  if (lines.empty()) return {};
  std::stable_sort(lines.begin(), lines.end(),
                   [](const ComparedRow& left, const ComparedRow& right) {
                     return std::pair(left.crosses_engines(), left.comparison->verdict) <
                            std::pair(right.crosses_engines(), right.comparison->verdict);
                   });
  // If there are builds of one engine, the heading counts only those. Another engine that is slower
  // would otherwise read as a regression.
  const auto others =
      std::find_if(lines.begin(), lines.end(), std::mem_fn(&ComparedRow::crosses_engines));
  const bool has_both = others != lines.begin() && others != lines.end();
  const Comparison& first = *lines.front().comparison;
  Page page{.heading = heading_of(run, {lines.begin(), has_both ? others : lines.end()}),
            .subheading = fmt::format("{}, threshold {:g}%; a ratio above 1 is faster",
                                      first.paired ? "Paired" : "Unpaired", 100 * first.threshold),
            .notes = notes_of(run, lines)};
  if (has_both) {
    page.notes.insert(page.notes.begin(),
                      fmt::format("Between different engines, not counted above: {}.",
                                  tally_of({others, lines.end()})));
  }
  const std::string unit = lines.front().candidate->unit.name();
  const bool one_unit = std::all_of(lines.begin(), lines.end(), [&](const ComparedRow& line) {
    return line.candidate->unit == lines.front().candidate->unit;
  });
  page.table.columns = {{"test"},
                        {"verdict"},
                        {"ratio", "", true},
                        {"95%", "interval", true},
                        {"baseline", one_unit ? unit : "", true},
                        {"candidate", one_unit ? unit : "", true}};
  // The heading of two stored runs names a run, so it cannot stand for the baseline's label.
  const bool candidates_vary = varies(lines, candidate_of);
  const TitleParts parts{varies(lines, load_of), varies(lines, model_of),
                         has_several_thread_counts(lines), candidates_vary,
                         varies(lines, baseline_of) || (candidates_vary && !first.paired)};
  for (const ComparedRow& line : lines) {
    const Comparison& comparison = *line.comparison;
    const std::optional<Interval>& interval = comparison.interval;
    const std::string suffix = one_unit ? "" : " " + line.candidate->unit.name();
    page.table.rows.push_back(
        {title_of(line, parts),
         std::string(verdict_name(comparison.verdict)) +
             (comparison.confirmed ? ", confirmed" : ""),
         fmt::format("{:.3f}", comparison.ratio),
         interval ? fmt::format("{:.3f}-{:.3f}", interval->low, interval->high) : "-",
         value_cell(line.baseline) + suffix, value_cell(line.candidate) + suffix});
  }
  // A paired ratio is the median of each round's, which two medians beside it could seem to belie.
  if (first.paired) page.table.remove_column(page.table.columns.size() - 1);
  return page;
}

}  // namespace dyno
