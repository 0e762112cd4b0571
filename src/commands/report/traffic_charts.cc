#include "commands/report/traffic_charts.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "commands/traffic/traffic_keys.h"
#include "commands/traffic/traffic_pages.h"

namespace dyno {
namespace {

void add_to_curve(Json& chart, const std::string& name, Json point) {
  Json& curves = chart["curves"];
  auto curve = std::find_if(curves.begin(), curves.end(),
                            [&](const Json& one) { return one.at("name") == name; });
  Json& own = curve == curves.end() ? curves.emplace_back(Json{{"name", name}}) : *curve;
  own["points"].push_back(std::move(point));
}

Json curves_chart(const char* title, const char* x_axis, const char* y_axis, const char* unit) {
  return {{"type", "curves"}, {"title", title}, {"x", x_axis},
          {"y", y_axis},      {"unit", unit},   {"curves", Json::array()}};
}

// A limit is judged at the slow end, so that is drawn too, as a whisker from the median.
void add_load_point(const TrafficLine& line, const Result* result, const std::string& name,
                    Json& chart) {
  const Result* throughput = line.find(FixedTest::kThroughput);
  if (result == nullptr || !result->value || throughput == nullptr || !throughput->value) return;
  const double value = result->value.value();
  Json point = {{"x", throughput->value.value()}, {"value", value}, {"name", line.load}};
  const auto tail =
      result->metrics.get(is_time(result->unit) ? traffic_key::kP90 : traffic_key::kP10);
  if (tail) point.update({{"low", std::min(value, *tail)}, {"high", std::max(value, *tail)}});
  if (throughput->metrics.has(traffic_key::kIsKnee)) point["is_knee"] = true;
  add_to_curve(chart, name, std::move(point));
}

}  // namespace

void add_traffic_charts(const Run& run, Json& charts) {
  constexpr const char* kThroughputAxis = "Throughput, tok/s";
  constexpr const char* kTtftAxis = "Time to the first token, ms";
  const std::vector<TrafficLine> lines = traffic_lines(run);
  if (lines.empty()) return;
  Json waits = curves_chart("Latency against throughput", kThroughputAxis, kTtftAxis, "ms");
  Json speeds = curves_chart("Each user's speed against throughput", kThroughputAxis,
                             "Each user's tok/s", "tok/s");
  Json turns = curves_chart("Time to the first token, turn by turn", "Turn", kTtftAxis, "ms");
  const Properties& settings = lines.front().results.front()->settings;
  if (const auto limit = settings.get(traffic_key::kMaxTtftMs)) {
    waits["limit"] = turns["limit"] = *limit;
  }
  if (const auto limit = settings.get(traffic_key::kMinSpeed)) speeds["limit"] = *limit;
  for (const TrafficLine& line : lines) {
    const Result* later = line.find(FixedTest::kTtft, traffic_key::kLaterTurns);
    add_load_point(line, line.find(FixedTest::kTtft, traffic_key::kFirstTurns),
                   line.label + ", first turn", waits);
    add_load_point(line, later, line.label + ", later turns", waits);
    add_load_point(line, line.find(FixedTest::kDecode), line.label, speeds);
    for (const Result* turn : line.turns()) {
      add_to_curve(turns, line.label + ", " + line.load,
                   {{"x", turn->settings.get(traffic_key::kTurn).value_or(0)},
                    {"value", turn->value.value_or(0)},
                    {"detail", turn->depth > 0 ? fmt::format("{} tokens", turn->depth) : ""}});
    }
  }
  // A curve needs more than one point.
  for (const Json* chart : {&waits, &speeds, &turns}) {
    const Json& curves = chart->at("curves");
    if (std::any_of(curves.begin(), curves.end(),
                    [](const Json& curve) { return curve.at("points").size() > 1; })) {
      charts.push_back(*chart);
    }
  }
}

}  // namespace dyno
