#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "commands/bench/bench_pages.h"
#include "commands/common/run_summary.h"
#include "results/run.h"

namespace dyno {
namespace {

// A line of the table shows one backend at one thread count and depth, with a prefill and a decode
// test.
struct Line {
  std::string label;
  std::string threads;
  int64_t depth = 0;
  const Result* prefill = nullptr;
  const Result* decode = nullptr;
  bool is_ceiling = false;
  std::string parallel{};
  // A ceiling's line stands for these lines. Each had its own bandwidth reading.
  std::vector<const Line*> members{};

  const Result& any() const {
    // One of the two tests may have failed, so a result that has a value is preferred.
    return prefill != nullptr && (decode == nullptr || prefill->value) ? *prefill : *decode;
  }
};

using PhaseOfLine = const Result* Line::*;

struct LineColumn {
  Column column;
  std::function<std::string(const Line&)> cell;
};

std::vector<Line> backend_lines(const Run& run) {
  std::vector<Line> lines;
  for (const Result& result : run.results) {
    if (!result.is_engine_speed()) continue;
    const PhaseOfLine phase = result.test.is_prefill() ? &Line::prefill : &Line::decode;
    const Line key{
        result.label, result.settings.text(setting_key::kThreads), result.depth, nullptr, nullptr,
        false,        result.settings.text(setting_key::kParallel)};
    auto line = std::find_if(lines.begin(), lines.end(), [&](const Line& other) {
      return other.label == key.label && other.threads == key.threads && other.depth == key.depth &&
             other.parallel == key.parallel && other.*phase == nullptr;
    });
    if (line == lines.end()) line = lines.insert(line, key);
    (*line).*phase = &result;
  }
  return lines;
}

bool differs_only_by_roof(const Result* left, const Result* right) {
  const auto is_paired = [](const Result* result) {
    return result != nullptr && result->metrics.has(metric_key::kPairedGbps);
  };
  return is_paired(left) && is_paired(right) && left->test == right->test &&
         left->metrics.get(metric_key::kBytes) == right->metrics.get(metric_key::kBytes);
}

// The cell shows a range if the bandwidth changed between the turns of the lines that it stands
// for.
std::string ceiling_cell(const Line& ceiling, PhaseOfLine phase) {
  std::set<double> values;
  for (const Line* member : ceiling.members) {
    const Result* result = member->*phase;
    if (result != nullptr && result->ceiling) values.insert(*result->ceiling);
  }
  if (values.empty()) return "-";
  const std::string lowest = format_number(*values.begin());
  return *values.rbegin() <= 1.02 * *values.begin()
             ? lowest
             : lowest + "-" + format_number(*values.rbegin());
}

// Gives a line for each pair of prefill and decode ceilings that differs visibly from the others.
std::vector<Line> ceiling_lines(const std::vector<Line>& backends) {
  std::vector<Line> lines;
  const auto ceiling = [](const Result* result) {
    return result == nullptr ? 0 : result->ceiling.value_or(0);
  };
  for (const Line& line : backends) {
    const auto is_alike = [&](const Line& other) {
      const auto near = [&](PhaseOfLine phase) {
        return differs_only_by_roof(line.*phase, other.*phase) ||
               std::abs(ceiling(line.*phase) - ceiling(other.*phase)) <=
                   0.05 * ceiling(line.*phase);
      };
      return other.depth == line.depth && other.parallel == line.parallel && near(&Line::prefill) &&
             near(&Line::decode);
    };
    if (ceiling(line.prefill) + ceiling(line.decode) == 0) continue;
    if (const auto alike = std::find_if(lines.begin(), lines.end(), is_alike);
        alike != lines.end()) {
      alike->members.push_back(&line);
      continue;
    }
    const bool is_of_first = lines.empty() || line.label == lines.front().any().label;
    lines.push_back({is_of_first ? "ceiling" : "ceiling of " + line.label,
                     "",
                     line.depth,
                     line.prefill,
                     line.decode,
                     true,
                     line.parallel,
                     {&line}});
  }
  return lines;
}

template <class Read>
auto distinct(const std::vector<Line>& lines, Read read) {
  std::set<decltype(read(lines.front()))> values;
  for (const Line& line : lines) values.insert(read(line));
  return values;
}

std::optional<double> speed(const Line& line, PhaseOfLine phase) {
  if (line.*phase == nullptr) return std::nullopt;
  return line.is_ceiling ? (line.*phase)->ceiling : (line.*phase)->value;
}

void add_phase_columns(const std::vector<Line>& lines, PhaseOfLine phase, const std::string& title,
                       std::vector<LineColumn>& columns) {
  const auto test_of = [=](const Line& line) {
    return line.*phase == nullptr ? "" : (line.*phase)->test.name();
  };
  std::set<std::string> tests = distinct(lines, test_of);
  tests.erase("");
  if (tests.empty()) return;
  if (tests.size() > 1) columns.push_back({{title, "test"}, test_of});
  columns.push_back({{title, tests.size() > 1 ? "" : *tests.begin(), true}, [=](const Line& line) {
                       return line.is_ceiling ? ceiling_cell(line, phase) : value_cell(line.*phase);
                     }});
  if (phase == &Line::decode) {
    columns.push_back({{"95%", "interval", true}, [=](const Line& line) {
                         return line.is_ceiling ? "" : interval_cell(line.*phase);
                       }});
  }
  columns.push_back({{"of", "ceiling", true}, [=](const Line& line) {
                       return line.is_ceiling ? "" : share_cell(line.*phase);
                     }});
  const auto has_paired_interval = [=](const Line& line) {
    return line.*phase != nullptr && (line.*phase)->metrics.has(metric_key::kPairedGbps) &&
           (line.*phase)->metrics.has(metric_key::kShareLow);
  };
  if (phase == &Line::decode && std::any_of(lines.begin(), lines.end(), has_paired_interval)) {
    columns.push_back({{"95%", "interval", true, true}, [=](const Line& line) {
                         return line.is_ceiling ? "" : share_interval_cell(line.*phase);
                       }});
  }
}

LineColumn forward_column() {
  return {{"average", "forward ms", true, true}, [](const Line& line) {
            const std::optional<double> rate = speed(line, &Line::decode);
            return rate ? marked_number(
                              1000 * line.decode->settings.get(setting_key::kParallel).value_or(1) /
                                  *rate,
                              *line.decode)
                        : "-";
          }};
}

std::string label_cell(const Line& line) {
  return line.label +
         (!line.is_ceiling && line.any().has_warning(WarningCode::kGarbage) ? " (garbage)" : "");
}

}  // namespace

Page bench_page(const Run& run) {
  std::vector<Line> lines = backend_lines(run);
  if (lines.empty()) return {};
  const size_t models = distinct(lines, [](const Line& line) { return line.any().model; }).size();
  Page page{.heading = models > 1 ? fmt::format("{} models", models) : lines.front().any().model,
            .notes = build_notes(run),
            .is_lead = true};

  // What all rows share goes in the heading, and what differs gets a column.
  std::vector<LineColumn> columns{{{models > 1 ? "model" : "backend"}, label_cell}};
  const auto threads_of = [](const Line& line) { return line.threads; };
  const auto depth_of = [](const Line& line) { return std::to_string(line.depth); };
  if (distinct(lines, threads_of).size() > 1) {
    columns.push_back({{"threads", "", true}, threads_of});
  } else if (!lines.front().threads.empty()) {
    page.heading += ", " + counted(lines.front().threads, "thread");
  }
  if (distinct(lines, depth_of) != std::set<std::string>{"0"}) {
    columns.push_back({{"depth", "", true}, depth_of});
  }
  const auto parallel_of = [](const Line& line) {
    return line.parallel.empty() ? "1" : line.parallel;
  };
  if (distinct(lines, parallel_of) != std::set<std::string>{"1"}) {
    columns.push_back({{"parallel", "", true}, parallel_of});
  }
  const size_t rounds =
      *distinct(lines, [](const Line& line) { return line.any().samples.size(); }).rbegin();
  if (rounds > 0) page.heading += ", median tok/s of " + counted(std::to_string(rounds), "round");
  page.table.key_columns = columns.size();
  add_phase_columns(lines, &Line::prefill, "prefill", columns);
  add_phase_columns(lines, &Line::decode, "decode", columns);
  columns.push_back(forward_column());

  const std::vector<Line> backends = lines;
  // Each model would have a ceiling of its own, and has its share of that already.
  for (const Line& line : models > 1 ? std::vector<Line>() : ceiling_lines(backends)) {
    lines.push_back(line);
  }
  for (const LineColumn& column : columns) page.table.columns.push_back(column.column);
  for (const Line& line : lines) {
    const Status status = line.is_ceiling ? Status::kOk : line.any().status;
    std::vector<std::string>& row = page.table.rows.emplace_back();
    for (size_t index = 0;
         index < (status == Status::kOk ? columns.size() : page.table.key_columns); ++index) {
      row.push_back(columns[index].cell(line));
    }
    if (status != Status::kOk) row.push_back(fmt::format("{} (see below)", status_name(status)));
  }
  return page;
}

}  // namespace dyno
