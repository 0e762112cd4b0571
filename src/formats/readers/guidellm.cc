// Reads guidellm's JSON report, and the tables of latency and throughput that it prints.
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "formats/bench_rows.h"
#include "formats/import_formats.h"
#include "formats/plain_text.h"
#include "formats/printed_json.h"
#include "formats/served_figures.h"

namespace dyno {
namespace {

constexpr const char* kGuidellm = "guidellm";
constexpr size_t kLongestTableLine = 4096;

// Its time per output token includes the first token, and so is left out.
struct GuideLatency {
  FixedTest test;
  const char* key;
  const char* heading;
  double milliseconds;  // This is the length of its unit.
};

constexpr GuideLatency kGuideLatencies[] = {
    {FixedTest::kTtft, "time_to_first_token_ms", "TTFT ms", 1},
    {FixedTest::kInterToken, "inter_token_latency_ms", "ITL ms", 1},
    {FixedTest::kLatency, "request_latency", "Request Latency Sec", 1000}};

struct GuideThroughput {
  CountedTokens counted;
  const char* key;
  const char* heading;
};

constexpr GuideThroughput kGuideThroughputs[] = {
    {CountedTokens::kPromptAndOutput, "tokens_per_second", "Total Tokens Per Sec Mean"},
    {CountedTokens::kOutput, "output_tokens_per_second", "Output Tokens Per Sec Mean"}};

// `amount` is the number of streams or the rate, for the strategies that have one.
Result guide_load(std::string_view strategy, std::optional<double> amount) {
  Result load = imported_speed(kGuidellm);
  const bool has_streams = strategy == "concurrent" && amount >= 1 && amount < 1e9;
  if (has_streams && amount > 1) {
    load.settings.set(setting_key::kParallel, static_cast<int64_t>(amount.value()));
  }
  if (amount && (strategy == "constant" || strategy == "poisson")) {
    load.settings.set(setting_key::kRate, *amount);
  }
  if (!has_streams && strategy != "synchronous") {
    load.settings.set(setting_key::kStrategy, std::string(excerpt_of(strategy)));
  }
  return load;
}

// Before version 0.4, the strategy is in "args" and the model in "worker".
void read_guide_benchmark(const Json& benchmark, std::vector<Result>& results) {
  const bool is_old = !benchmark.contains("config");
  const Json& config = member(benchmark, is_old ? "args" : "config");
  const Json& strategy = member(config, "strategy");
  Result load = guide_load(text_in(strategy, "type_"),
                           number_in(strategy, strategy.contains("streams") ? "streams" : "rate"));
  load.model = excerpt_of(is_old ? text_in(member(benchmark, "worker"), "backend_model")
                                 : text_in(member(config, "backend"), "model"));
  const Json& metrics = member(benchmark, "metrics");
  for (const GuideThroughput& throughput : kGuideThroughputs) {
    // Its own table counts all requests, also those that the end of the run cut short.
    const Json& all = member(member(metrics, throughput.key), "total");
    if (all.contains("mean")) {
      add_throughput(load, throughput.counted, as_cell(all.at("mean")), results);
    }
  }
  for (const GuideLatency& latency : kGuideLatencies) {
    const Json& figures = member(member(metrics, latency.key), "successful");
    const auto read = [&](Statistic statistic) {
      const char* key =
          std::array{"median", "mean", "p90", "p95", "p99"}.at(static_cast<size_t>(statistic));
      const std::optional<double> figure =
          number_in(key[0] == 'p' ? member(figures, "percentiles") : figures, key);
      return figure ? std::optional(*figure * latency.milliseconds) : std::nullopt;
    };
    add_latency(load, latency.test, read, results);
  }
}

// A heading that spans several columns is followed by a bare bar for each further one.
std::vector<std::string> guide_cells(std::string_view line) {
  std::vector<std::string> cells;
  line = trim(line);
  if (line.size() < 2 || line.size() > kLongestTableLine || !line.starts_with('|') ||
      !line.ends_with('|')) {
    return cells;
  }
  for (const std::string_view cell : split(line.substr(1, line.size() - 2), '|')) {
    cells.push_back(cell.empty() && !cells.empty() ? cells.back() : std::string(trim(cell)));
  }
  return cells;
}

void read_guide_row(const Result& load, const std::map<std::string, std::string>& row,
                    std::vector<Result>& results) {
  for (const GuideThroughput& throughput : kGuideThroughputs) {
    if (row.contains(throughput.heading)) {
      add_throughput(load, throughput.counted, row.at(throughput.heading), results);
    }
  }
  for (const GuideLatency& latency : kGuideLatencies) {
    const auto read = [&](Statistic statistic) -> std::optional<double> {
      const char* word =
          std::array{"Mdn", "Mean", "p90", "p95", "p99"}.at(static_cast<size_t>(statistic));
      const auto cell = row.find(fmt::format("{} {}", latency.heading, word));
      if (cell == row.end()) return std::nullopt;
      // A star marks a percentile of too few requests.
      const auto figure = read_measurement(replace_all(cell->second, "*", ""), DecimalMark::kPoint);
      return figure ? std::optional(figure->mean * latency.milliseconds) : std::nullopt;
    };
    add_latency(load, latency.test, read, results);
  }
}

// `text` starts at the second of a table's three lines of headings.
void read_guide_table(std::vector<std::string> headings, std::string_view& text,
                      std::vector<Result>& results) {
  for (int line = 0; line < 2; ++line) {
    const std::vector<std::string> lower = guide_cells(take_line(text));
    if (lower.size() != headings.size()) return;
    for (size_t index = 0; index < lower.size(); ++index) headings[index] += " " + lower[index];
  }
  take_line(text);
  // Older versions print no rate, so the rows of one strategy are told apart by their order.
  std::map<std::string, int> repeats;
  for (std::string_view line; (line = trim(take_line(text))).starts_with("| ");) {
    const std::vector<std::string> cells = guide_cells(line);
    if (cells.size() != headings.size()) return results.push_back(unreadable_row(kGuidellm, line));
    std::string_view amount = text_after(cells[0], "@");
    std::string strategy = cells[0].substr(0, cells[0].find('@'));
    if (const int number = ++repeats[strategy]; amount.empty() && number > 1) {
      strategy += fmt::format("-{}", number);
    }
    std::map<std::string, std::string> row;
    for (size_t index = 1; index < cells.size(); ++index) row[headings[index]] = cells[index];
    read_guide_row(guide_load(strategy, take_number(amount)), row, results);
  }
}

// Figures are printed with one decimal, and a request's latency in seconds.
double guide_rounding(const Result& result) {
  return result.test == TestName(FixedTest::kLatency) ? 51 : 0.051;
}

}  // namespace

std::vector<Result> read_guidellm(const ImportedFile& file) {
  std::vector<Result> results;
  if (mentions(file.text, "\"time_to_first_token_ms\"")) {
    for (const std::string_view text : json_documents(file.text)) {
      if (!mentions(text, "\"benchmarks\"")) continue;
      const Json report = parse_printed_json(text);
      if (report.is_discarded()) {
        throw Error("{}: guidellm's JSON is cut off or damaged. Copy the whole file.", file.name);
      }
      for (const Json& benchmark : member(report, "benchmarks")) {
        read_guide_benchmark(benchmark, results);
      }
    }
  }
  if (!mentions(file.text, "| Strategy ")) return results;
  const SavedFigures saved(results, guide_rounding);
  for (std::string_view rest = file.text; !rest.empty();) {
    const std::string_view line = trim(take_line(rest));
    if (line.starts_with("| Benchmark ") && mentions_any(line, "TTFT|Total Tokens") &&
        !guide_cells(line).empty()) {
      const size_t before = results.size();
      read_guide_table(guide_cells(line), rest, results);
      saved.drop_if_saved(results, before);
    }
  }
  return results;
}

}  // namespace dyno
