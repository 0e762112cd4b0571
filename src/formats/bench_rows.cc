#include "formats/bench_rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "formats/plain_text.h"
#include "formats/row_placement.h"

namespace dyno {
namespace {

// These columns are dropped, because they follow from the others.
constexpr const char* kUnkeptColumns[] = {"",     "avg_ns", "stddev_ns", "t_pp",
                                          "t_tg", "t",      "speed",     "n_kv"};
// These columns describe the model or the time of the run, so they are metrics and not settings.
constexpr const char* kFactColumns[] = {"model_type", "model_size", "model_n_params",
                                        "size",       "params",     "test_time"};

class RowReader {
 public:
  RowReader(BenchRow row, const RunEvidence& evidence)
      : row_(std::move(row)), evidence_(evidence) {}

  std::vector<Result> read_llama_bench() {
    const std::optional<TestLabel> test = take_test();
    if (!test) return {};
    const std::string speed = take("avg_ts");
    const std::string deviation = take("stddev_ts");
    Result result = finish("llama-bench");
    result.test = TestName::parse(test->name());
    result.depth = test->depth;
    set_speed(speed, row_.mark, result);
    if (!result.value) return {result};
    // A spreadsheet may have mangled the deviation alone, and the mean does not depend on it.
    try {
      const std::optional<SpelledMeasurement> spread = read_measurement(deviation, row_.mark);
      if (spread && !result.metrics.has(metric_key::kStddev)) {
        result.metrics.set(metric_key::kStddev, spread->mean);
      }
    } catch (const AmbiguousNumber&) {
    }
    set_samples(std::move(row_.samples), result);
    return {result};
  }

  // batched-bench generates after its prompts. sweep-bench runs both tests at a depth.
  std::vector<Result> read_both_phases() {
    const bool is_batched = row_.columns.contains("pl");
    const auto prompt = count("pp");
    const auto generated = count("tg");
    const auto sequences = count("pl");
    const auto depth = count("n_kv");
    if (!prompt || !generated || !sequences || !depth) return {};
    std::vector<std::pair<TestLabel, std::string>> phases;
    if (row_.columns.contains("speed_pp")) {
      phases.emplace_back(TestLabel{*prompt, 0, is_batched ? 0 : *depth}, take("speed_pp"));
    }
    if (row_.columns.contains("speed_tg")) {
      phases.emplace_back(TestLabel{0, *generated, is_batched ? *prompt : *depth},
                          take("speed_tg"));
    }
    Result common = finish(is_batched ? "llama-batched-bench" : "sweep-bench");
    if (*sequences > 1) common.settings.set(setting_key::kParallel, *sequences);
    std::vector<Result> results;
    for (const auto& [test, speed] : phases) {
      if (!test.has_tokens()) continue;
      Result& result = results.emplace_back(common);
      result.test = TestName::parse(test.name());
      result.depth = test.depth;
      set_speed(speed, row_.mark, result);
    }
    return results;
  }

 private:
  std::string take(const char* name) {
    auto column = row_.columns.extract(name);
    return column ? std::string(trim(column.mapped())) : "";
  }

  std::optional<int64_t> count(const char* name) {
    return row_.columns.contains(name) ? read_count(take(name)) : 0;
  }

  std::optional<TestLabel> take_test() {
    const auto prompt = count("n_prompt");
    const auto generated = count("n_gen");
    const auto depth = count("n_depth");
    if (const std::string label = take("test"); !label.empty()) return TestLabel::read(label);
    if (!prompt || !generated || !depth) return std::nullopt;
    const TestLabel test{*prompt, *generated, *depth};
    return test.has_tokens() ? std::optional(test) : std::nullopt;
  }

  // Every column that is left is a setting.
  Result finish(const char* backend) {
    Result result = imported_speed(backend);
    const std::string file = take("model_filename");
    for (const char* name : kFactColumns) {
      if (const std::string text = take(name); !text.empty()) {
        result.metrics[name] = setting_value(name, text, row_.mark);
      }
    }
    result.model =
        file.empty() ? property_text(result.metrics, "model_type") : model_name_of_path(file);
    for (const char* name : kUnkeptColumns) take(name);
    for (const auto& [name, text] : row_.columns) {
      // An empty `gpu_info` says that there is no GPU.
      if (!trim(text).empty() || name == "gpu_info") {
        result.settings[name] = setting_value(name, text, row_.mark);
      }
    }
    result.device = place_row(result.settings, evidence_).device;
    result.settings.erase("cpu_info");
    result.settings.erase("gpu_info");
    return result;
  }

  BenchRow row_;
  const RunEvidence& evidence_;
};

}  // namespace

bool has_speed_columns(const std::vector<std::string>& names) {
  const auto has = [&](const char* name) {
    return std::find(names.begin(), names.end(), name) != names.end();
  };
  // llama-benchy imitates llama-bench's table, but it measures a server.
  if (has("ttfr (ms)") || has("est_ppt (ms)") || has("e2e_ttft (ms)") || has("peak t/s")) {
    return false;
  }
  return (has("avg_ts") && (has("test") || has("n_prompt") || has("n_gen"))) ||
         (has("speed_pp") && has("pp")) || (has("speed_tg") && has("tg"));
}

std::vector<Result> results_of_row(BenchRow row, const RunEvidence& evidence) {
  const bool is_llama_bench = row.columns.contains("avg_ts");
  RowReader reader(std::move(row), evidence);
  return is_llama_bench ? reader.read_llama_bench() : reader.read_both_phases();
}

Result imported_speed(const std::string& backend) {
  return {.kind = ResultKind::kBench,
          .backend = backend,
          .label = backend,
          .basis = Basis::kImported,
          .unit = Unit::kTokensPerSecond};
}

void set_speed(std::string_view cell, DecimalMark mark, Result& result) {
  const std::optional<SpelledMeasurement> speed = read_measurement(cell, mark);
  if (speed && speed->mean > 0) {
    result.value = speed->mean;
    if (speed->deviation) result.metrics.set(metric_key::kStddev, *speed->deviation);
    return;
  }
  result.status = Status::kError;
  result.reason = trim(cell).empty() ? fmt::format("the row of {} has no speed.", result.test)
                                     : fmt::format("the row of {} has '{}' in place of a speed.",
                                                   result.test, excerpt_of(cell));
  result.metrics.set(metric_key::kCause, std::string("no-speed"));
}

void set_samples(std::vector<double> samples, Result& result) {
  if (!result.value ||
      std::any_of(samples.begin(), samples.end(), [](double sample) { return !(sample > 0); })) {
    return;
  }
  result.samples = std::move(samples);
  result.summarize();
}

Result unreadable_row(const std::string& backend, std::string_view line) {
  Result result = imported_speed(backend);
  result.test = FixedTest::kRun;
  result.unit = {};
  result.status = Status::kError;
  result.reason = fmt::format("a row is cut off or cannot be read: {}", excerpt_of(line));
  result.metrics.set(metric_key::kCause, std::string("cut-off"));
  return result;
}

}  // namespace dyno
