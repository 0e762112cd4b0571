#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "commands/common/run_pages.h"

namespace dyno {
namespace {

struct Pairing {
  const Comparison* comparison;
  const Result* baseline;
  const Result* candidate;
};

std::string heading_of(const Run& run, const std::vector<Pairing>& lines) {
  std::map<Verdict, int> totals;
  for (const Pairing& line : lines) ++totals[line.comparison->verdict];
  std::vector<std::string> counts;
  counts.reserve(totals.size());
  for (const auto& [verdict, count] : totals) {
    counts.push_back(fmt::format("{} {}", count, verdict_name(verdict)));
  }
  const auto fact = [&](const char* key) { return property_text(run.baseline, key); };
  std::string against = lines.front().baseline->label;
  if (!fact("saved").empty()) {
    against = (fact("name").empty() ? "run " + fact("run") : "baseline '" + fact("name") + "'") +
              " of " + fact("saved");
  }
  return fmt::format("Against {}: {}", against, join(counts, ", "));
}

std::vector<std::string> notes_of(const Run& run, const std::vector<Pairing>& lines) {
  std::vector<std::string> notes;
  std::set<std::string> reasons;
  for (const Pairing& line : lines) {
    const std::string& reason = line.comparison->reason;
    if (!reason.empty() && reasons.insert(reason).second) {
      notes.push_back("Inconclusive: " + reason);
    }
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

std::string threads_of(const Pairing& line) {
  return line.candidate->settings.text(setting_key::kThreads);
}

std::string labels_of(const Pairing& line) {
  const std::string& label = line.candidate->label;
  return label == line.baseline->label ? label : label + " against " + line.baseline->label;
}

std::string model_of(const Pairing& line) {
  return line.candidate->kind == ResultKind::kBench ? line.candidate->model : "";
}

bool varies(const std::vector<Pairing>& lines, std::string (*trait)(const Pairing&)) {
  return std::any_of(lines.begin(), lines.end(),
                     [&](const Pairing& line) { return trait(line) != trait(lines.front()); });
}

// What tells a row from others of the same test.
struct TitleParts {
  bool model;
  bool threads;
  bool labels;
};

std::string title_of(const Pairing& line, const TitleParts& parts) {
  std::string title = line.comparison->test;
  if (line.candidate->depth > 0) title += fmt::format(" at depth {}", line.candidate->depth);
  if (const std::string parallel = line.candidate->settings.text(setting_key::kParallel);
      !parallel.empty()) {
    title += ", " + parallel + " at once";
  }
  if (parts.model && !model_of(line).empty()) title = model_of(line) + " " + title;
  if (parts.threads && !threads_of(line).empty()) {
    title += ", " + counted(threads_of(line), "thread");
  }
  return parts.labels ? title + ", " + labels_of(line) : title;
}

}  // namespace

Page comparison_page(const Run& run) {
  std::map<std::string_view, const Result*> by_id;
  for (const Result& result : run.results) by_id.emplace(result.id, &result);
  std::vector<Pairing> lines;
  for (const Comparison& comparison : run.comparisons) {
    const Pairing line{&comparison, by_id[comparison.baseline], by_id[comparison.candidate]};
    if (line.baseline != nullptr && line.candidate != nullptr) lines.push_back(line);
  }
  if (lines.empty()) return {};
  std::stable_sort(lines.begin(), lines.end(), [](const Pairing& left, const Pairing& right) {
    return left.comparison->verdict < right.comparison->verdict;
  });
  const Comparison& first = *lines.front().comparison;
  Page page{.heading = heading_of(run, lines),
            .subheading = fmt::format("{}, threshold {:g}%; a ratio above 1 is faster",
                                      first.paired ? "Paired" : "Unpaired", 100 * first.threshold),
            .notes = notes_of(run, lines)};
  const std::string unit = lines.front().candidate->unit.name();
  const bool one_unit = std::all_of(lines.begin(), lines.end(), [&](const Pairing& line) {
    return line.candidate->unit.name() == unit;
  });
  page.table.columns = {{"test"},
                        {"verdict"},
                        {"ratio", "", true},
                        {"95%", "interval", true},
                        {"baseline", one_unit ? unit : "", true},
                        {"candidate", one_unit ? unit : "", true}};
  const TitleParts parts{varies(lines, model_of), varies(lines, threads_of),
                         varies(lines, labels_of)};
  for (const Pairing& line : lines) {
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
  return page;
}

}  // namespace dyno
