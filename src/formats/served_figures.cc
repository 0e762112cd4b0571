#include "formats/served_figures.h"

#include <algorithm>
#include <cmath>

#include "formats/bench_rows.h"

namespace dyno {
namespace {

std::string figure_name(const Result& result) {
  return fmt::format("{} {} {}", result.backend, result.test,
                     result.settings.text(setting_key::kVariant));
}

}  // namespace

void add_latency(const Result& load, FixedTest test, const LatencyReader& read,
                 std::vector<Result>& results) {
  constexpr std::pair<Statistic, Key<double>> kKept[] = {{Statistic::kMean, {"mean"}},
                                                         {Statistic::kP90, metric_key::kP90},
                                                         {Statistic::kP95, {"p95"}},
                                                         {Statistic::kP99, {"p99"}}};
  const double value = read(Statistic::kMedian).value_or(read(Statistic::kMean).value_or(0));
  if (!(value > 0) || !std::isfinite(value)) return;
  Result& result = results.emplace_back(load);
  result.test = test;
  result.unit = Unit::kMilliseconds;
  result.value = value;
  for (const auto& [statistic, key] : kKept) {
    if (const std::optional<double> figure = read(statistic); figure && std::isfinite(*figure)) {
      result.metrics.set(key, *figure);
    }
  }
}

void add_throughput(const Result& load, CountedTokens counted, std::string_view cell,
                    std::vector<Result>& results) {
  Result& result = results.emplace_back(load);
  result.test = FixedTest::kThroughput;
  result.settings.set(setting_key::kVariant,
                      counted == CountedTokens::kOutput ? "output" : "prompt+output");
  set_speed(cell, DecimalMark::kPoint, result);
}

SavedFigures::SavedFigures(const std::vector<Result>& saved, double (*rounding)(const Result&))
    : rounding_(rounding) {
  for (const Result& result : saved) {
    if (result.value) figures_.emplace(figure_name(result), *result.value);
  }
}

void SavedFigures::drop_if_saved(std::vector<Result>& results, size_t first) const {
  const auto is_saved = [&](const Result& result) {
    const std::string name = figure_name(result);
    return result.value && figures_.lower_bound({name, *result.value - rounding_(result)}) !=
                               figures_.upper_bound({name, *result.value + rounding_(result)});
  };
  const auto printed = results.begin() + static_cast<std::ptrdiff_t>(first);
  if (std::all_of(printed, results.end(), is_saved)) results.erase(printed, results.end());
}

}  // namespace dyno
