// The pages that a `bench` run may show under its main table.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/units.h"
#include "commands/bench/bench_keys.h"
#include "commands/bench/bench_pages.h"
#include "commands/bench/quant_choice.h"
#include "results/run.h"

namespace dyno {

Page process_page(const Run& run) {
  const std::pair<FixedTest, Column> known[] = {
      {FixedTest::kLoad, {"load", "ms", true}},
      {FixedTest::kUpload, {"upload", "ms", true}},
      {FixedTest::kFirstForward, {"first", "forward ms", true}},
      {FixedTest::kMemory, {"peak", "memory", true}}};
  Page page;
  Table& table = page.table;
  table.columns = {{"backend"}, {"threads", "", true}};
  table.key_columns = 2;
  for (const auto& figure : known) table.columns.push_back(figure.second);
  for (const Result& result : run.results) {
    for (size_t index = 0; index < std::size(known); ++index) {
      if (result.test != known[index].first || !result.value) continue;
      const std::vector<std::string> key{result.label, result.settings.text(setting_key::kThreads)};
      auto row = std::find_if(table.rows.begin(), table.rows.end(), [&](const auto& other) {
        return std::equal(key.begin(), key.end(), other.begin());
      });
      if (row == table.rows.end()) row = table.rows.insert(row, key);
      row->resize(table.columns.size(), "-");
      row->at(table.key_columns + index) = value_cell(&result);
    }
  }
  std::set<std::string> labels;
  for (const auto& row : table.rows) labels.insert(row[0]);
  if (labels.size() == table.rows.size()) table.remove_column(1);
  return page;
}

Page latency_page(const Run& run) {
  Page page;
  page.table.columns = {{"backend"},         {"latency of"},      {"requests", "", true},
                        {"p50", "ms", true}, {"p90", "ms", true}, {"p99", "ms", true}};
  page.table.key_columns = 2;
  for (const Result& result : run.results) {
    const std::string parallel = result.settings.text(setting_key::kParallel);
    const std::string test =
        fmt::format("{}{}{}", result.settings.text(setting_key::kDuring),
                    result.depth > 0 ? fmt::format(" at depth {}", result.depth) : "",
                    parallel.empty() ? "" : ", " + parallel + " at once");
    const auto add = [&](const char* title, const bench_key::Percentiles& percentiles) {
      if (!result.metrics.has(percentiles.front().key)) return;
      auto& row =
          page.table.rows.emplace_back(std::vector{result.label, fmt::format("{}: {}", test, title),
                                                   result.metrics.text(metric_key::kRequests)});
      for (const bench_key::Percentile& percentile : percentiles) {
        row.push_back(marked_number(result.metrics.get(percentile.key).value_or(0), result));
      }
    };
    add(result.test == FixedTest::kTtft ? "first token" : "whole reply",
        bench_key::kRequestPercentiles);
    add("between pieces", bench_key::kGapPercentiles);
  }
  return page;
}

Page evaluation_page(const Run& run) {
  const std::pair<FixedTest, Column> known[] = {
      {FixedTest::kMath, {"sums right", "%", true}},
      {FixedTest::kMathAgreement, {"same as others", "%", true}},
      {FixedTest::kPerplexity, {"perplexity", "", true}},
      {FixedTest::kKlDivergence, {"KL divergence", "nats", true}},
      {FixedTest::kTopTokenAgreement, {"same top token", "%", true}}};
  std::vector<std::string> labels;
  // The keys are the test and then the row's label.
  std::map<TestName, std::map<std::string, std::string>> cells;
  const bool has_quant_page = !quant_rows(run).empty();
  for (const Result& result : run.results) {
    const bool is_loss =
        result.test == FixedTest::kKlDivergence || result.test == FixedTest::kTopTokenAgreement;
    if (result.kind != ResultKind::kEval || (is_loss && has_quant_page)) continue;
    // A comparison of two runs has the rows of both, whose ids start with their runs'.
    const std::string label =
        run.command == RunCommand::kCompare
            ? fmt::format("{} in {}", result.label, result.id.substr(0, result.id.rfind('-')))
            : result.label;
    if (std::count(labels.begin(), labels.end(), label) == 0) labels.push_back(label);
    cells[result.test][label] = result.value ? fmt::format("{:.4g}", *result.value)
                                             : std::string(status_name(result.status));
  }
  Page page;
  page.table.columns = {{has_quant_page ? "model" : "backend"}};
  for (const std::string& label : labels) page.table.rows.push_back({label});
  for (const auto& [test, column] : known) {
    if (!cells.contains(test)) continue;
    page.table.columns.push_back(column);
    for (auto& row : page.table.rows) {
      row.push_back(cells[test].try_emplace(row[0], "-").first->second);
    }
  }
  return page;
}

}  // namespace dyno
