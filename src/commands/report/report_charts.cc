#include "commands/report/report_charts.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "results/device_figures.h"

namespace dyno {
namespace {

constexpr size_t kMostBars = 40;

Json point_of(const Result& result) {
  Json point = {{"value", result.value.value()}};
  if (result.interval) {
    point.update({{"low", result.interval->low}, {"high", result.interval->high}});
  }
  if (result.ceiling) point["ceiling"] = *result.ceiling;
  return point;
}

bool is_engine_speed(const Result& result) {
  return result.kind == ResultKind::kBench && result.unit == Unit::kTokensPerSecond && result.value;
}

// What tells a speed from the others of its backend and test.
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
    if (is_engine_speed(result) && first.emplace(result.label, threads).first->second != threads) {
      return true;
    }
  }
  return false;
}

// Collects bars under titles, in the order in which the titles come.
void add_bar(Json& charts, const std::string& title, const std::string& unit,
             const std::string& name, Json bar) {
  Json& chart = charts[title];
  if (chart.is_null()) chart = {{"type", "bars"}, {"title", title}, {"unit", unit}};
  bar["name"] = name;
  if (chart["bars"].size() < kMostBars) chart["bars"].push_back(std::move(bar));
}

void add_bars(const Run& run, Json& charts) {
  const bool names_threads = has_several_thread_counts(run);
  Json by_title = Json::object();
  for (const Result& result : run.results) {
    if (!result.value) continue;
    const std::string depth = result.depth > 0 ? fmt::format(" at depth {}", result.depth) : "";
    if (is_engine_speed(result)) {
      add_bar(by_title,
              fmt::format("{}, {}{}", result.test.is_prefill() ? "Prefill" : "Decode", result.test,
                          depth),
              "tok/s", conditions_of(result, names_threads), point_of(result));
    } else if (const ProfiledOperation* part = result.test.profiled()) {
      add_bar(by_title,
              fmt::format("A pass of {}{} by operation, on {}", part->test.name(), depth,
                          conditions_of(result, names_threads)),
              "us", part->operation, point_of(result));
    } else if (const auto gain = property_number(result.metrics, "gain")) {
      add_bar(by_title, "The tuner's gains over the heuristic", "%", result.test.name(),
              {{"value", 100 * (*gain - 1)}});
    } else if (property_text(result.metrics, "stage") == "search") {
      add_bar(by_title, "Settings tried", result.unit.name(),
              property_text(result.metrics, "changes"), point_of(result));
    }
  }
  for (const Json& chart : by_title) charts.push_back(chart);
}

void add_roofline(const ReportedRun& reported, Json& charts) {
  Json points = Json::array();
  for (const Result& result : reported.run.results) {
    const double bytes = result.metrics.get(metric_key::kBytes).value_or(0);
    const double rate = result.metrics.get(metric_key::kOperationsPerSecond).value_or(0);
    if (bytes <= 0 || rate <= 0 || result.kind == ResultKind::kProfile) continue;
    const bool is_kernel = result.kind == ResultKind::kKernel;
    const std::string test = result.test.name();
    const std::string group = test.substr(0, test.find('/'));
    points.push_back(
        {{"x", result.metrics.get(metric_key::kOperations).value_or(0) / bytes},
         {"y", 1e-9 * rate},
         {"name", test},
         {"is_engine", !is_kernel},
         {"series", is_kernel ? (result.label == "cpu" ? group : result.label) + " kernels"
                              : result.label + " engine"}});
  }
  if (points.empty()) return;
  const std::optional<double> paired = paired_gbps(reported.run.results);
  Json roofs = Json::array();
  for (const DeviceFigures& device : summarize_devices(reported.probe)) {
    for (const auto& [name, peak] :
         {std::pair{"fp32", device.fp32}, {"fp16", device.fp16}, {"int8", device.int8}}) {
      if (!peak || !device.p90) continue;
      const double bandwidth = device.label == "cpu" && paired ? *paired : *device.p90;
      roofs.push_back({{"name", fmt::format("{} {} roof", device.label, name)},
                       {"bandwidth", bandwidth},
                       {"peak", 1e3 * *peak}});
    }
  }
  charts.push_back(
      {{"type", "roofline"}, {"title", "Roofline"}, {"points", points}, {"roofs", roofs}});
}

void add_depths(const ReportedRun& reported, Json& charts) {
  const bool names_threads = has_several_thread_counts(reported.run);
  Json lines = Json::object();
  bool is_worth_drawing = !reported.predicted.empty();
  const auto add = [&](const std::string& name, const char* part, const Result& result) {
    Json point = point_of(result);
    point["depth"] = result.depth;
    lines[name]["name"] = name;
    lines[name][part].push_back(point);
  };
  std::string test;
  for (const Result& result : reported.run.results) {
    if (!is_engine_speed(result) || !result.test.is_decode()) continue;
    if (test.empty()) test = result.test.name();
    if (result.test.name() == test) add(conditions_of(result, names_threads), "measured", result);
    is_worth_drawing |= result.depth > 0;
  }
  for (const Result& result : reported.predicted) {
    add(result.label, "predicted", result);
    lines[result.label]["basis"] =
        result.basis == Basis::kEstimated ? "estimated" : "from earlier runs";
  }
  if (!is_worth_drawing || lines.empty()) return;
  Json& chart = charts.emplace_back(
      Json{{"type", "depth"}, {"title", "Decode over depth, measured and predicted"}});
  for (const Json& line : lines) chart["lines"].push_back(line);
}

}  // namespace

Json charts_of(const ReportedRun& reported) {
  Json charts = Json::array();
  // These have too many rows for a chart, and a matrix in its place.
  if (reported.run.command == RunCommand::kSweep || reported.run.command == RunCommand::kImport)
    return charts;
  add_roofline(reported, charts);
  add_depths(reported, charts);
  add_bars(reported.run, charts);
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
