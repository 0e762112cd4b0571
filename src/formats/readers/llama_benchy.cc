// Reads the Markdown, CSV or JSON of llama-benchy, which times an OpenAI-compatible server.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.h"
#include "formats/bench_rows.h"
#include "formats/bench_tables.h"
#include "formats/import_formats.h"
#include "formats/plain_text.h"
#include "formats/printed_json.h"
#include "formats/served_figures.h"

namespace dyno {
namespace {

constexpr const char* kBenchy = "llama-benchy";
// An imported prompt length is an exact count, and is stored as an integer.
constexpr Key<int64_t> kCountedPromptTokens{metric_key::kPromptTokens.name};
constexpr Key<double> kRequestSpeed{"request_speed"};
constexpr Key<double> kPrefillMilliseconds{"prefill_ms"};
constexpr Key<double> kTtftMilliseconds{"ttft_ms"};

// A measurement beside a row's speed, and its name in each form of output.
struct BenchyMetric {
  Key<double> metric;
  const char* markdown;
  const char* csv;
  const char* json_of_prefill;
  const char* json_of_decode;
};

constexpr BenchyMetric kBenchyMetrics[] = {
    {kRequestSpeed, "t/s (req)", "t_s_req_mean", "pp_req_throughput", "tg_req_throughput"},
    {{"peak_speed"}, "peak t/s", "peak_ts_mean", "", "peak_throughput"},
    {{"peak_request_speed"}, "peak t/s (req)", "peak_ts_req_mean", "", "peak_req_throughput"},
    {{"first_response_ms"}, "ttfr (ms)", "ttfr_mean", "ttfr", ""},
    {kPrefillMilliseconds, "est_ppt (ms)", "est_ppt_mean", "est_ppt", ""},
    {kTtftMilliseconds, "e2e_ttft (ms)", "e2e_ttft_mean", "e2e_ttft", ""}};

struct BenchyTest {
  TestLabel label{};
  int64_t requests = 1;
  // With prefix caching, a first request loads the context and is timed too: "ctx_pp" is a prompt
  // as long as the depth, and "ctx_tg" is the reply to it.
  bool loads_context = false;

  // Reads "pp2048", "tg32 @ d4096 (c2)" or "ctx_pp @ d4096". A "ctx_tg" does not give its length.
  static std::optional<BenchyTest> read(std::string_view text) {
    BenchyTest test{.loads_context = text.starts_with("ctx_")};
    if (mentions(text, "(c")) {
      test.requests = parse_integer(text_between(text, "(c", ")")).value_or(0);
    }
    text = trim(text.substr(0, text.find("(c")));
    std::optional<TestLabel> label = TestLabel::read(text);
    if (const auto context = read_count(text_after(text, "@ d")); context && test.loads_context) {
      if (text.starts_with("ctx_pp")) label = TestLabel{*context, 0, 0};
      if (text.starts_with("ctx_tg")) label = TestLabel{0, 0, *context};
    }
    if (!label || test.requests < 1) return std::nullopt;
    test.label = *label;
    return test;
  }

  Result start_result(std::string_view model) const {
    Result result = imported_speed(kBenchy);
    result.model = model;
    result.test = label.has_tokens() ? TestName::parse(label.name()) : FixedTest::kDecode;
    result.depth = label.depth;
    if (requests > 1) result.settings.set(setting_key::kParallel, requests);
    if (loads_context) {
      result.settings.set(setting_key::kVariant, label.prompt > 0 ? "ctx_pp" : "ctx_tg");
    }
    return result;
  }
};

// Without prefix caching the server reads the context in the same request as the prompt, and the
// speed is that of both. A table shows this only in the token count that its speed and time imply.
void note_prompt_tokens(const TestLabel& label, Result& result) {
  const double speed = result.metrics.get(kRequestSpeed).value_or(result.value.value_or(0));
  const double tokens = speed * result.metrics.get(kPrefillMilliseconds).value_or(0) / 1000;
  const auto whole = static_cast<double>(label.prompt + label.depth);
  if (label.prompt > 0 && label.depth > 0 &&
      std::abs(tokens - whole) < std::abs(tokens - static_cast<double>(label.prompt))) {
    result.metrics.set(kCountedPromptTokens, label.prompt + label.depth);
  }
}

bool is_benchy_table(const std::vector<std::string>& names) {
  const auto has = [&](const char* name) {
    return std::count(names.begin(), names.end(), name) > 0;
  };
  return (has("test_name") && has("t_s_mean")) ||
         (has("test") && (has("avg_ts") || has("t/s (total)")) && !has_speed_columns(names));
}

std::string_view first_cell(const BenchColumns& row, std::initializer_list<const char*> names) {
  const auto* const name =
      std::find_if(names.begin(), names.end(), [&](const char* one) { return row.contains(one); });
  return name == names.end() ? std::string_view() : cell_of(row, *name);
}

Result read_benchy_row(const BenchColumns& row, const BenchyTest& test, DecimalMark mark) {
  Result result = test.start_result(cell_of(row, "model_type"));
  set_speed(first_cell(row, {"avg_ts", "t/s (total)", "t_s_mean"}), mark, result);
  if (const auto spread = read_measurement(cell_of(row, "t_s_std"), mark); spread && result.value) {
    result.metrics.set(metric_key::kStddev, spread->mean);
  }
  for (const BenchyMetric& extra : kBenchyMetrics) {
    if (const auto figure = read_measurement(first_cell(row, {extra.markdown, extra.csv}), mark)) {
      result.metrics.set(extra.metric, figure->mean);
    }
  }
  note_prompt_tokens(test.label, result);
  return result;
}

void read_benchy_table(const BenchTable& table, std::vector<Result>& results) {
  // The reply to a context is as long as the reply of the test that follows it.
  std::vector<size_t> replies_to_contexts;
  for (const std::string_view line : table.lines) {
    const BenchColumns row = table.header.read_row(line).value_or(BenchColumns{});
    const std::optional<BenchyTest> test = BenchyTest::read(first_cell(row, {"test", "test_name"}));
    results.push_back(test ? read_benchy_row(row, *test, table.mark)
                           : unreadable_row(kBenchy, line));
    if (!test || test->label.prompt > 0) continue;
    if (test->loads_context) {
      replies_to_contexts.push_back(results.size() - 1);
      continue;
    }
    for (const size_t index : std::exchange(replies_to_contexts, {})) {
      if (results[index].depth == test->label.depth) {
        results[index].test = TestName::parse(test->label.name());
      }
    }
  }
}

Result read_benchy_phase(const Json& run, const BenchyTest& test, const std::string& model) {
  const bool is_prefill = test.label.prompt > 0;
  const Json& speed = member(run, is_prefill ? "pp_throughput" : "tg_throughput");
  Result result = test.start_result(model);
  set_speed(as_cell(member(speed, "mean")), DecimalMark::kPoint, result);
  if (const auto spread = number_in(speed, "std")) result.metrics.set(metric_key::kStddev, *spread);
  set_samples(samples_in(member(speed, "values")), result);
  for (const BenchyMetric& extra : kBenchyMetrics) {
    const Json& figure = member(run, is_prefill ? extra.json_of_prefill : extra.json_of_decode);
    if (const auto mean = number_in(figure, "mean")) result.metrics.set(extra.metric, *mean);
  }
  note_prompt_tokens(test.label, result);
  return result;
}

void read_benchy_run(const Json& run, const std::string& model, std::vector<Result>& results) {
  const auto count = [&](const char* key) {
    return read_count(as_cell(member(run, key))).value_or(0);
  };
  const bool loads_context = member(run, "is_context_prefill_phase") == true;
  const int64_t context = count("context_size");
  const TestLabel prefill =
      loads_context ? TestLabel{context, 0, 0} : TestLabel{count("prompt_size"), 0, context};
  const TestLabel decode{0, count("response_size"), context};
  if (!prefill.has_tokens() && !decode.has_tokens()) {
    return results.push_back(unreadable_row(kBenchy, to_text(run)));
  }
  // The tool gives no decode speed for a reply of one token.
  for (const TestLabel& label : {prefill, decode}) {
    if (label.prompt == 0 && label.generated <= 1) continue;
    results.push_back(read_benchy_phase(run, {label, count("concurrency"), loads_context}, model));
  }
}

std::vector<Result> read_benchy_speeds(const ImportedFile& file) {
  std::vector<Result> results;
  for (const BenchTable& table : tables_in(file.text, is_benchy_table)) {
    read_benchy_table(table, results);
  }
  if (!mentions(file.text, "\"pp_throughput\"")) return results;
  for (const std::string_view text : json_documents(file.text)) {
    if (!mentions(text, "\"pp_throughput\"")) continue;
    const Json report = parse_printed_json(text);
    if (report.is_discarded()) {
      throw Error(
          "{}: llama-benchy's JSON is cut off or damaged. Save it again with --save-result.",
          file.name);
    }
    const std::string model(excerpt_of(text_in(report, "model")));
    for (const Json& run : member(report, "benchmarks")) read_benchy_run(run, model, results);
  }
  return results;
}

}  // namespace

std::vector<Result> read_llama_benchy(const ImportedFile& file) {
  std::vector<Result> results;
  for (const Result& speed : read_benchy_speeds(file)) {
    results.push_back(speed);
    Result load = imported_speed(kBenchy);
    load.model = speed.model;
    load.depth = speed.depth;
    load.settings = speed.settings;
    load.settings.set(setting_key::kDuring, speed.test.name());
    const auto read = [&](Statistic statistic) {
      return statistic == Statistic::kMean ? speed.metrics.get(kTtftMilliseconds) : std::nullopt;
    };
    add_latency(load, FixedTest::kTtft, read, results);
  }
  return results;
}

}  // namespace dyno
