#include "commands/report/report_charts.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "analysis/roofline.h"
#include "backends/spec.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/bench/quant_choice.h"
#include "commands/report/traffic_charts.h"
#include "commands/sweep/sweep_pages.h"
#include "results/device_figures.h"
#include "results/run.h"

namespace dyno {
namespace {

// A bar chart shows at most this many bars, and leaves out the shortest.
constexpr size_t kMaxBars = 40;

Json chart_point(double value, const std::optional<Interval>& interval,
                 std::optional<double> ceiling) {
  Json point = {{"value", value}};
  if (interval) point.update({{"low", interval->low}, {"high", interval->high}});
  if (ceiling) point["ceiling"] = *ceiling;
  return point;
}

Json point_of(const Result& result) {
  return chart_point(result.value.value(), result.interval, result.ceiling);
}

bool is_charted_speed(const Result& result) {
  return result.is_engine_speed() && result.value;
}

// Names a speed by its backend, and by whatever tells it from that backend's others in the same
// test.
std::string conditions_of(const Result& result, bool has_several_thread_counts) {
  std::string text = result.label;
  if (has_several_thread_counts) text += ", -t " + result.settings.text(setting_key::kThreads);
  if (result.settings.has(setting_key::kParallel)) {
    text += ", " + result.settings.text(setting_key::kParallel) + " at once";
  }
  return text;
}

bool has_several_thread_counts(const Run& run) {
  std::map<std::string, std::string> first;
  for (const Result& result : run.results) {
    const std::string threads = result.settings.text(setting_key::kThreads);
    if (is_charted_speed(result) && first.emplace(result.label, threads).first->second != threads) {
      return true;
    }
  }
  return false;
}

// Adds a bar to the chart with that title. Charts keep the order in which their titles first came.
void add_bar(Json& charts, const std::string& title, const std::string& unit,
             const std::string& name, Json bar) {
  Json& chart = charts[title];
  if (chart.is_null()) chart = {{"type", "bars"}, {"title", title}, {"unit", unit}};
  bar["name"] = name;
  Json& bars = chart["bars"];
  bars.push_back(std::move(bar));
  if (bars.size() <= kMaxBars) return;
  bars.erase(std::min_element(bars.begin(), bars.end(), [](const Json& left, const Json& right) {
    return left.at("value") < right.at("value");
  }));
  chart["omitted"] = chart.value("omitted", 0) + 1;
}

void add_tuning_bars(const Run& run, Json& charts) {
  const auto results = run.results_by_id();
  for (const ModelTuning& tuning : run.tunings) {
    for (const TunedShape& shape : tuning.shapes) {
      if (!shape.choice) continue;
      add_bar(charts, "The tuner's gains over the heuristic", "%",
              results.at(shape.result)->test.name(), {{"value", 100 * (shape.choice->gain - 1)}});
    }
  }
}

void add_search_bars(const SearchOutcome& search, const Run& run, Json& charts) {
  const auto results = run.results_by_id();
  for (const SearchTrial& trial : search.trials) {
    const Result& result = *results.at(trial.result);
    if (trial.stage != SearchStage::kSearch || !result.value) continue;
    add_bar(charts, "Settings tried", search.unit.name(), trial.changes, point_of(result));
  }
}

// Each machine has a chart of its own.
void add_predicted_bars(const Prediction& prediction, Json& charts) {
  for (const RankedModel& model : prediction.models) {
    const Forecast& forecast = model.ranked_forecast();
    for (const SpeedForecast& speed : forecast.speeds) {
      const bool is_only_model = prediction.models.size() == 1;
      if (speed.test.is_prefill() || (!is_only_model && speed.test.depth != model.ranked_depth)) {
        continue;
      }
      const std::string title =
          "Predicted decode" + (model.machine.empty() ? "" : " on " + model.machine);
      add_bar(charts, title, "tok/s",
              is_only_model ? fmt::format("At depth {}", speed.test.depth) : forecast.model,
              chart_point(speed.tokens_per_second, speed.error_band, std::nullopt));
      charts[title]["whisker"] = "error band";
    }
  }
}

void add_bars(const Run& run, Json& charts) {
  const bool names_threads = has_several_thread_counts(run);
  Json by_title = Json::object();
  for (const Result& result : run.results) {
    if (!result.value) continue;
    const std::string depth = result.depth > 0 ? fmt::format(" at depth {}", result.depth) : "";
    if (is_charted_speed(result)) {
      add_bar(by_title,
              fmt::format("{}, {}{}", result.test.is_prefill() ? "Prefill" : "Decode", result.test,
                          depth),
              "tok/s", conditions_of(result, names_threads), point_of(result));
    } else if (const ProfiledOperation* part = result.test.profiled()) {
      add_bar(by_title,
              fmt::format("A pass of {}{} by operation, on {}", part->test.name(), depth,
                          conditions_of(result, names_threads)),
              "us", part->operation, point_of(result));
    }
  }
  add_tuning_bars(run, by_title);
  if (run.command == RunCommand::kPredict) add_predicted_bars(run.prediction, by_title);
  if (run.search) add_search_bars(*run.search, run, by_title);
  for (const Json& chart : by_title) {
    // One bar says no more than its number, unless there is a ceiling to set it against.
    const Json& bars = chart.at("bars");
    if (bars.size() > 1 || bars[0].contains("ceiling")) charts.push_back(chart);
  }
}

// Each model and test has a chart, if it has two speeds to set side by side.
Json sweep_charts(const Run& run) {
  std::map<std::string, Json> by_title;
  for (const Result& result : run.results) {
    if (!is_charted_speed(result)) continue;
    Json bar = {{"value", result.value.value()}};
    if (result.samples.size() > 1) {
      const auto [low, high] = std::minmax_element(result.samples.begin(), result.samples.end());
      bar.update({{"low", *low}, {"high", *high}});
    }
    const std::string title = result.model + ", " + test_with_conditions(result);
    const std::string name =
        fmt::format("{} {}", result.label, result.settings.text(setting_key::kVariant));
    add_bar(by_title[title], title, "tok/s", std::string(trim(name)), bar);
    by_title[title][title]["whisker"] = "the range of the samples";
  }
  Json charts = Json::array();
  for (const auto& [title, holder] : by_title) {
    if (holder.at(title).at("bars").size() > 1) charts.push_back(holder.at(title));
  }
  return charts;
}

// These are the roofs that the table's ceilings come from, which may be above what the probe
// reached.
void add_gpu_roofs(const std::string& label, const MachineRoofs& machine, Json& roofs) {
  const std::optional<Roofs> own = machine.of(/*on_cpu=*/false, label);
  if (!own || !own->knows_arithmetic()) return;
  for (const auto& [name, peak, is_rated] :
       {std::tuple{"fp16", own->float_operations, own->has_rated_floats},
        {"int8", own->integer_operations, own->has_rated_integers}}) {
    if (peak == 0) continue;
    roofs.push_back({{"name", fmt::format("{} {}{} roof", label, is_rated ? "rated " : "", name)},
                     {"bandwidth", 1e-9 * own->bytes},
                     {"peak", 1e-9 * peak}});
  }
}

void add_roofline(const ReportedRun& reported, Json& charts) {
  Json points = Json::array();
  for (const Result& result : reported.run.results) {
    const double bytes = result.metrics.get(metric_key::kBytes).value_or(0);
    const double rate = result.metrics.get(metric_key::kOperationsPerSecond).value_or(0);
    if (bytes <= 0 || rate <= 0 || result.kind == ResultKind::kProfile) continue;
    const bool is_kernel = result.kind == ResultKind::kKernel;
    const std::string test = result.test.name();
    // Our CPU kernels get a series for each group of cases. A runtime that is another, or has a
    // label of its own, gets a single series.
    const bool is_ours =
        result.label == result.backend && capabilities_of(result).is_own_cpu_engine();
    const std::string group = test.substr(0, test.find('/'));
    points.push_back({{"x", result.metrics.get(metric_key::kOperations).value_or(0) / bytes},
                      {"y", 1e-9 * rate},
                      {"name", test},
                      {"is_engine", !is_kernel},
                      {"series", is_kernel ? (is_ours ? group : result.label) + " kernels"
                                           : result.label + " engine"}});
  }
  if (points.empty()) return;
  const std::optional<double> paired = paired_gbps(reported.run.results);
  const MachineRoofs machine = machine_roofs(reported.probe, 0);
  Json roofs = Json::array();
  for (const DeviceFigures& device : summarize_devices(reported.probe)) {
    if (!device.is_cpu()) {
      add_gpu_roofs(device.label, machine, roofs);
      continue;
    }
    for (const auto& [name, peak] :
         {std::pair{"fp32", device.fp32}, {"fp16", device.fp16}, {"int8", device.int8}}) {
      if (!peak || !device.p90) continue;
      const double bandwidth = paired.value_or(*device.p90);
      roofs.push_back({{"name", fmt::format("{} {} roof", device.label, name)},
                       {"bandwidth", bandwidth},
                       {"peak", 1e3 * *peak}});
    }
  }
  charts.push_back(
      {{"type", "roofline"}, {"title", "Roofline"}, {"points", points}, {"roofs", roofs}});
}

void add_quants(const Run& run, Json& charts) {
  const std::vector<QuantRow> rows = quant_rows(run);
  const QuantRow* chosen = run.disturbance() ? nullptr : choose_quant(rows);
  Json points = Json::array();
  for (const QuantRow& row : rows) {
    if (!row.loss()) continue;
    Json point = point_of(row.speed());
    point.update({{"name", row.label},
                  {"loss", row.loss().value()},
                  {"bytes", row.bytes},
                  {"size", format_bytes(row.bytes)},
                  {"is_beaten", !row.beaten_by.empty()},
                  {"is_chosen", &row == chosen}});
    points.push_back(point);
  }
  if (points.empty()) return;
  charts.push_back({{"type", "quants"},
                    {"title", "Speed, size and loss"},
                    {"test", rows.front().speed().test.name()},
                    {"points", points}});
}

void add_depths(const ReportedRun& reported, Json& charts) {
  const bool names_threads = has_several_thread_counts(reported.run);
  Json lines = Json::object();
  bool is_worth_drawing = false;
  const auto add = [&](const std::string& name, const char* part, int64_t depth, Json point) {
    point["depth"] = depth;
    lines[name]["name"] = name;
    lines[name][part].push_back(point);
  };
  std::optional<TestName> test;  // Only the first decode test is drawn.
  for (const Result& result : reported.run.results) {
    if (!is_charted_speed(result) || !result.test.is_decode()) continue;
    if (!test) test = result.test;
    if (result.test == *test) {
      add(conditions_of(result, names_threads), "measured", result.depth, point_of(result));
    }
    is_worth_drawing |= result.depth > 0;
  }
  for (const Forecast& forecast : reported.forecasts) {
    for (const SpeedForecast& speed : forecast.speeds) {
      add(forecast.label, "predicted", speed.test.depth,
          chart_point(speed.tokens_per_second, speed.error_band, speed.ceiling));
      lines[forecast.label]["basis"] =
          speed.basis == Basis::kEstimated ? "estimated" : "from earlier runs";
    }
  }
  if (!is_worth_drawing || lines.empty()) return;
  Json& chart = charts.emplace_back(
      Json{{"type", "depth"}, {"title", "Decode over depth, measured and predicted"}});
  for (const Json& line : lines) chart["lines"].push_back(line);
}

}  // namespace

Json charts_of(const ReportedRun& reported) {
  Json charts = Json::array();
  // An import's rows are from unrelated runs, and get a matrix instead.
  if (reported.run.command == RunCommand::kImport) return charts;
  if (reported.run.command == RunCommand::kSweep) return sweep_charts(reported.run);
  add_traffic_charts(reported.run, charts);
  add_quants(reported.run, charts);
  add_bars(reported.run, charts);
  add_depths(reported, charts);
  add_roofline(reported, charts);
  return charts;
}

Json history_chart(const History& history) {
  Json chart = {{"type", "history"}, {"title", history.title}, {"unit", history.unit}};
  for (const HistoryPoint& point : history.points) {
    Json& json = chart["points"].emplace_back(Json{{"id", point.run},
                                                   {"started", point.started},
                                                   {"value", point.value},
                                                   {"regression", point.regression}});
    if (point.interval) json.update({{"low", point.interval->low}, {"high", point.interval->high}});
  }
  return chart;
}

}  // namespace dyno
