#include "formats/served_figures.h"

#include <cmath>
#include <set>

#include "formats/bench_rows.h"

namespace dyno {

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

void add_unless_saved(std::vector<Result> printed, double (*rounding)(const Result&),
                      std::vector<Result>& saved) {
  const auto figure_of = [](const Result& result) {
    return fmt::format("{} {} {}", result.backend, result.test,
                       result.settings.text(setting_key::kVariant));
  };
  std::set<std::pair<std::string, double>> known;
  for (const Result& result : saved) {
    if (result.value) known.emplace(figure_of(result), *result.value);
  }
  for (Result& result : printed) {
    const double value = result.value.value_or(0);
    const bool is_known =
        result.value && known.lower_bound({figure_of(result), value - rounding(result)}) !=
                            known.upper_bound({figure_of(result), value + rounding(result)});
    if (!is_known) saved.push_back(std::move(result));
  }
}

}  // namespace dyno
