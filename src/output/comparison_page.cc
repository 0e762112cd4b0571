#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "output/run_pages.h"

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

// With what tells it from other rows of the same test.
std::string title_of(const Pairing& line, const std::vector<Pairing>& lines) {
  const auto varies = [&](auto trait) {
    return std::any_of(lines.begin(), lines.end(),
                       [&](const Pairing& other) { return trait(other) != trait(line); });
  };
  const auto threads = [](const Pairing& any) {
    return property_text(any.candidate->settings, "threads");
  };
  const auto labels = [](const Pairing& any) {
    const std::string& label = any.candidate->label;
    return label == any.baseline->label ? label : label + " against " + any.baseline->label;
  };
  std::string title = line.comparison->test;
  if (line.candidate->depth > 0) title += fmt::format(" at depth {}", line.candidate->depth);
  if (const std::string parallel = property_text(line.candidate->settings, "parallel");
      !parallel.empty()) {
    title += ", " + parallel + " at once";
  }
  if (varies(threads) && !threads(line).empty()) title += ", " + counted(threads(line), "thread");
  return varies(labels) ? title + ", " + labels(line) : title;
}

}  // namespace

Page comparison_page(const Run& run) {
  std::vector<Pairing> lines;
  for (const Comparison& comparison : run.comparisons) {
    const Pairing line{&comparison, run.find_result(comparison.baseline),
                       run.find_result(comparison.candidate)};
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
  const std::string& unit = lines.front().candidate->unit;
  const bool one_unit = std::all_of(lines.begin(), lines.end(), [&](const Pairing& line) {
    return line.candidate->unit == unit;
  });
  page.table.columns = {{"test"},
                        {"verdict"},
                        {"ratio", "", true},
                        {"95%", "interval", true},
                        {"baseline", one_unit ? unit : "", true},
                        {"candidate", one_unit ? unit : "", true}};
  for (const Pairing& line : lines) {
    const Comparison& comparison = *line.comparison;
    const std::optional<Interval>& interval = comparison.interval;
    const std::string suffix = one_unit ? "" : " " + line.candidate->unit;
    page.table.rows.push_back(
        {title_of(line, lines),
         std::string(verdict_name(comparison.verdict)) +
             (comparison.confirmed ? ", confirmed" : ""),
         fmt::format("{:.3f}", comparison.ratio),
         interval ? fmt::format("{:.3f}-{:.3f}", interval->low, interval->high) : "-",
         value_cell(line.baseline) + suffix, value_cell(line.candidate) + suffix});
  }
  return page;
}

}  // namespace dyno
