// Reads what `vllm bench serve`, `throughput` and `latency` print or save. SGLang's `bench_serving`
// is a fork of the first.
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

constexpr std::string_view kServingTitle = "= Serving Benchmark Result =";

// These are the labels of the printed summary, in lower case, with their keys in the saved one.
constexpr std::pair<std::string_view, const char*> kPrintedLabels[] = {
    {"successful requests", "completed"},
    {"failed requests", "failed"},
    {"maximum request concurrency", "max_concurrency"},
    {"max request concurrency", "max_concurrency"},
    {"request rate configured (rps)", "request_rate"},
    {"traffic request rate", "request_rate"},
    {"benchmark duration (s)", "duration"},
    {"total generated tokens", "total_output_tokens"},
    {"total generated tokens (retokenized)", "total_output_tokens_retokenized"},
    {"request throughput (req/s)", "request_throughput"},
    {"output token throughput (tok/s)", "output_throughput"},
    {"total token throughput (tok/s)", "total_token_throughput"}};

Result vllm_load(const Json& report) {
  constexpr std::pair<const char*, Key<double>> kFacts[] = {
      {"num_requests", {"requests"}},
      {"completed", {"requests"}},
      {"failed", {"failed"}},
      {"total_num_tokens", {"tokens"}},
      {"elapsed_time", {"seconds"}},
      {"duration", {"seconds"}},
      {"requests_per_second", {"requests_per_second"}},
      {"request_throughput", {"requests_per_second"}}};
  Result load =
      imported_speed(report.contains("total_output_tokens_retokenized") ? "sglang" : "vllm");
  load.model = excerpt_of(text_in(report, "model_id"));
  if (const auto parallel = read_count(as_cell(member(report, "max_concurrency"))); parallel > 1) {
    load.settings.set(setting_key::kParallel, parallel.value_or(1));
  }
  if (const auto rate = number_in(report, "request_rate")) {
    load.settings.set(setting_key::kRate, *rate);
  }
  for (const auto& [theirs, ours] : kFacts) {
    if (const auto fact = number_in(report, theirs)) load.metrics.set(ours, *fact);
  }
  return load;
}

void read_vllm_report(const Json& report, std::vector<Result>& results) {
  constexpr std::pair<const char*, CountedTokens> kRates[] = {
      {"tokens_per_second", CountedTokens::kPromptAndOutput},
      {"total_token_throughput", CountedTokens::kPromptAndOutput},
      {"total_throughput", CountedTokens::kPromptAndOutput},
      {"output_throughput", CountedTokens::kOutput}};
  constexpr std::pair<const char*, FixedTest> kLatencies[] = {{"ttft", FixedTest::kTtft},
                                                              {"itl", FixedTest::kInterToken},
                                                              {"e2el", FixedTest::kLatency},
                                                              {"e2e_latency", FixedTest::kLatency}};
  if (!report.contains("total_num_tokens") && !report.contains("total_output_tokens")) return;
  const Result load = vllm_load(report);
  for (const auto& [key, counted] : kRates) {
    if (report.contains(key)) add_throughput(load, counted, as_cell(report.at(key)), results);
  }
  // Its time per output token leaves out the first, and so gives each request's decode speed.
  if (const double each = number_in(report, "median_tpot_ms").value_or(0); each > 1e-6) {
    results.emplace_back(load).test = FixedTest::kDecode;
    results.back().value = 1000 / each;
  }
  for (const auto& latency : kLatencies) {
    const auto read = [&](Statistic statistic) {
      const char* word =
          std::array{"median", "mean", "p90", "p95", "p99"}.at(static_cast<size_t>(statistic));
      return number_in(report, fmt::format("{}_{}_ms", word, latency.first).c_str());
    };
    add_latency(load, latency.second, read, results);
  }
}

// Turns the lines after the printed title into the report that would have been saved.
Json printed_report(std::string_view text) {
  Json report = Json::object();
  for (take_line(text); !text.empty() && !trim(text).starts_with("=====");) {
    const std::string_view line = trim(take_line(text));
    if (line.empty() || line.starts_with("--")) continue;
    if (!mentions(line, ":") || line.size() > 200 || report.size() > 200) break;
    const std::string label = to_lower(line.substr(0, line.find(':')));
    const auto figure = read_measurement(text_after(line, ":"), DecimalMark::kPoint);
    if (!figure) continue;
    // "Median TTFT (ms)" is saved as "median_ttft_ms".
    if (label.ends_with(" (ms)")) {
      report[replace_all(replace_all(label, "(ms)", "ms"), " ", "_")] = figure->mean;
    }
    for (const auto& [printed, key] : kPrintedLabels) {
      if (label == printed) report[key] = figure->mean;
    }
  }
  return report;
}

// The tool prints its arguments before it starts, and people paste their command.
std::string_view model_named_in(std::string_view line) {
  if (mentions(line, "Namespace(")) return text_between(line, " model='", "'");
  std::string_view name =
      trim(text_after(line, mentions(line, "--model=") ? "--model=" : "--model "));
  name = name.substr(0, name.find(' '));
  return name.size() > 2 && (name[0] == '\'' || name[0] == '"') ? name.substr(1, name.size() - 2)
                                                                : name;
}

// Reads "Throughput: 2.84 requests/s, 2054.44 total tokens/s, 1010.20 output tokens/s". Old
// versions print only the total, and call it "tokens/s".
void read_vllm_line(std::string_view line, const Result& load, std::vector<Result>& results) {
  std::string_view rest = text_after(line, "requests/s,");
  for (; mentions(rest, "tokens/s"); rest = text_after(rest, "tokens/s,")) {
    const std::string_view rate = rest.substr(0, rest.find("tokens/s"));
    add_throughput(
        load, mentions(rate, "output") ? CountedTokens::kOutput : CountedTokens::kPromptAndOutput,
        rate, results);
  }
}

// `vllm bench latency` times one whole batch, in seconds.
void add_batch_latency(const Json& report, std::vector<Result>& results) {
  const auto read = [&](Statistic statistic) {
    const char* percent = std::array{"50", "", "90", "95", "99"}.at(static_cast<size_t>(statistic));
    const std::optional<double> seconds = statistic == Statistic::kMean
                                              ? number_in(report, "avg_latency")
                                              : number_in(member(report, "percentiles"), percent);
    return seconds ? std::optional(1000 * *seconds) : std::nullopt;
  };
  Result load = vllm_load(report);
  load.settings.set(setting_key::kVariant, "batch");
  add_latency(load, FixedTest::kLatency, read, results);
}

// Reads "Avg latency: 1.23 seconds", and the lines such as "50% percentile latency: 1.21 seconds".
Json printed_latencies(std::string_view line, std::string_view rest) {
  const auto seconds_in = [](std::string_view text) {
    return parse_json(text_between(text, "latency: ", " seconds"));
  };
  Json report = {{"avg_latency", seconds_in(line)}, {"percentiles", Json::object()}};
  while (mentions(line = trim(take_line(rest)), "% percentile latency: ") &&
         report["percentiles"].size() < 100) {
    report["percentiles"][std::string(line.substr(0, line.find('%')))] = seconds_in(line);
  }
  return report;
}

// Figures are printed with two decimals, and a decode speed is 1000 over one of them.
double vllm_rounding(const Result& result) {
  const double value = result.value.value_or(0);
  return 0.0051 * (result.test == TestName(FixedTest::kDecode) ? value * value / 1000 : 1);
}

// A command or a list of arguments names the model of the next run alone.
void read_printed_runs(std::string_view text, std::vector<Result>& results) {
  const SavedFigures saved(results, vllm_rounding);
  std::string model;
  while (!text.empty()) {
    const std::string_view from_line = text;
    const std::string_view line = take_line(text);
    if (const std::string_view named = model_named_in(line); !named.empty()) {
      model = excerpt_of(named);
    }
    const size_t before = results.size();
    if (mentions(line, kServingTitle)) {
      Json report = printed_report(from_line);
      report["model_id"] = model;
      read_vllm_report(report, results);
      if (results.size() == before) results.push_back(unreadable_row("vllm", line));
    } else if (mentions(line, "Avg latency: ")) {
      Json report = printed_latencies(line, text);
      report["model_id"] = model;
      add_batch_latency(report, results);
    } else if (mentions(line, "requests/s,")) {
      read_vllm_line(text_after(line, "Throughput: "), vllm_load({{"model_id", model}}), results);
    }
    if (results.size() > before) model.clear();
    saved.drop_if_saved(results, before);
  }
}

}  // namespace

std::vector<Result> read_vllm_bench(const ImportedFile& file) {
  std::vector<Result> results;
  if (mentions_any(file.text, "total_num_tokens\"|total_output_tokens\"|avg_latency\"")) {
    for (const std::string_view text : json_documents(file.text)) {
      const Json report = parse_printed_json(text);
      read_vllm_report(report, results);
      if (report.contains("avg_latency") && report.contains("latencies")) {
        add_batch_latency(report, results);
      }
    }
  }
  if (mentions(file.text, kServingTitle) || mentions_any(file.text, "requests/s,|Avg latency: ")) {
    read_printed_runs(file.text, results);
  }
  return results;
}

}  // namespace dyno
