#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "commands/common/run_summary.h"
#include "commands/traffic/traffic_keys.h"
#include "commands/traffic/traffic_pages.h"

namespace dyno {
namespace {

// The first column is needless if it names only one backend.
void tidy(Table& table) {
  if (!table.rows.empty() && table.rows.front().front() == table.rows.back().front()) {
    table.remove_column(0);
  }
}

std::string metric_cell(const Result* result, Key<double> key) {
  const auto value = result == nullptr ? std::nullopt : result->metrics.get(key);
  return value ? marked_number(*value, *result) : "-";
}

std::string percent_cell(const Result* result) {
  return result == nullptr ? "-" : fmt::format("{:.0f}%", result->value.value_or(0));
}

Page load_page(const std::vector<TrafficLine>& lines) {
  const Result& any = *lines.front().results.front();
  const bool has_limits =
      any.settings.has(traffic_key::kMaxTtftMs) || any.settings.has(traffic_key::kMinSpeed);
  Page page{.heading = fmt::format("{}: {}", any.model, any.settings.text(traffic_key::kWorkload))};
  page.table.columns = {{"backend"},
                        {"load", "", true},
                        {"sent", "", true},
                        {"failed", "", true},
                        {"within", "limits", true},
                        {"first", "TTFT ms", true},
                        {"later", "TTFT ms", true},
                        {"each", "tok/s", true},
                        {"total", "tok/s", true},
                        {"good", "req/s", true},
                        {"from", "cache", true},
                        {"drafts", "kept", true}};
  page.table.key_columns = 2;
  int64_t longest = 0;
  size_t rounds = 0;
  for (const TrafficLine& line : lines) {
    const Result* goodput = line.find(FixedTest::kGoodput);
    if (goodput == nullptr) continue;
    const Properties& counts = goodput->metrics;
    longest = std::max(longest, counts.get(traffic_key::kLongestContext).value_or(0));
    rounds = std::max(rounds, goodput->samples.size());
    const double within = counts.get(traffic_key::kShareWithinLimits).value_or(0);
    page.table.rows.push_back(
        {line.label, line.load, counts.text(metric_key::kRequests),
         counts.get(traffic_key::kFailed) > 0 ? counts.text(traffic_key::kFailed) : "-",
         has_limits ? fmt::format("{}%", static_cast<int>(100 * within + 1e-9)) : "-",
         value_cell(line.find(FixedTest::kTtft, traffic_key::kFirstTurns)),
         value_cell(line.find(FixedTest::kTtft, traffic_key::kLaterTurns)),
         value_cell(line.find(FixedTest::kDecode)), value_cell(line.find(FixedTest::kThroughput)),
         value_cell(goodput), percent_cell(line.find(FixedTest::kCacheHits)),
         percent_cell(line.find(FixedTest::kDraftAcceptance))});
  }
  if (lines.front().label == lines.back().label) page.heading += " on " + any.label;
  page.subheading = "Medians";
  if (rounds > 1 && !has_limits) page.subheading += fmt::format(" of {} rounds", rounds);
  if (longest > 0) {
    page.subheading += fmt::format("; the longest conversation had {} tokens", longest);
  }
  tidy(page.table);
  return page;
}

Page tail_page(const std::vector<TrafficLine>& lines) {
  Page page{.heading = "Gaps between tokens, and the slow end"};
  page.table.columns = {{"backend"},         {"load", "", true},
                        {"gap", "ms", true}, {"p90", "ms", true},
                        {"p99", "ms", true}, {"first TTFT", "p90 ms", true},
                        {"p99", "ms", true}, {"later TTFT", "p90 ms", true},
                        {"p99", "ms", true}, {"each p10", "tok/s", true}};
  page.table.key_columns = 2;
  for (const TrafficLine& line : lines) {
    const Result* gaps = line.find(FixedTest::kInterToken);
    if (gaps == nullptr) continue;
    auto& row = page.table.rows.emplace_back(std::vector{line.label, line.load, value_cell(gaps)});
    for (const Result* times : {gaps, line.find(FixedTest::kTtft, traffic_key::kFirstTurns),
                                line.find(FixedTest::kTtft, traffic_key::kLaterTurns)}) {
      row.push_back(metric_cell(times, traffic_key::kP90));
      row.push_back(metric_cell(times, traffic_key::kP99));
    }
    row.push_back(metric_cell(line.find(FixedTest::kDecode), traffic_key::kP10));
  }
  tidy(page.table);
  return page;
}

// Shows a few turns of each backend at the lightest load. The results have them all.
Page turn_page(const std::vector<TrafficLine>& lines) {
  constexpr size_t kShownTurns = 6;
  Page page{.heading = "By turn, at " + lines.front().load};
  page.table.columns = {{"backend"},
                        {"turn", "", true},
                        {"prompt", "tokens", true},
                        {"TTFT", "ms", true},
                        {"whole turn", "ms", true}};
  page.table.key_columns = 2;
  for (const TrafficLine& line : lines) {
    const std::vector<const Result*> turns = line.turns();
    const size_t shown = line.load == lines.front().load ? std::min(turns.size(), kShownTurns) : 0;
    for (size_t row = 0; row < shown; ++row) {
      const Result& turn = *turns[row * (turns.size() - 1) / std::max<size_t>(1, shown - 1)];
      page.table.rows.push_back({line.label, turn.settings.text(traffic_key::kTurn),
                                 turn.depth > 0 ? std::to_string(turn.depth) : "-",
                                 value_cell(&turn), metric_cell(&turn, traffic_key::kLatencyMs)});
    }
  }
  tidy(page.table);
  return page;
}

}  // namespace

const Result* TrafficLine::find(FixedTest test, std::string_view turns) const {
  const auto found = std::find_if(results.begin(), results.end(), [&](const Result* result) {
    return result->test == test && result->settings.text(setting_key::kTurns) == turns;
  });
  return found == results.end() ? nullptr : *found;
}

std::vector<const Result*> TrafficLine::turns() const {
  std::vector<const Result*> found = results;
  std::erase_if(found, [](const Result* result) { return result->test != FixedTest::kTurn; });
  return found;
}

std::vector<TrafficLine> traffic_lines(const Run& run) {
  std::vector<TrafficLine> lines;
  for (const Result& result : run.results) {
    const std::string load = load_text(result);
    if (result.kind != ResultKind::kTraffic || load.empty()) continue;
    if (lines.empty() || lines.back().label != result.label || lines.back().load != load) {
      lines.push_back({result.label, load});
    }
    lines.back().results.push_back(&result);
  }
  return lines;
}

RunPages traffic_pages(const Run& run, Medium medium) {
  const std::vector<TrafficLine> lines = traffic_lines(run);
  if (lines.empty()) return with_findings({}, run, medium);
  std::vector<Page> pages{load_page(lines), tail_page(lines), turn_page(lines), energy_page(run)};
  pages.front().notes = build_notes(run);
  std::erase_if(pages, [](const Page& page) { return page.table.rows.empty(); });
  return with_findings(std::move(pages), run, medium);
}

}  // namespace dyno
