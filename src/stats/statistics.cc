#include "stats/statistics.h"

#include <algorithm>
#include <cmath>

namespace dyno {
namespace {

// The number of samples under the true median is binomial. This is the largest rank for which the
// chance of fewer is at most half of `miss_chance`. Logarithms keep long runs from underflowing.
size_t interval_rank(size_t count, double miss_chance) {
  double log_chance = static_cast<double>(count) * std::log(0.5);
  double tail = std::exp(log_chance);
  size_t rank = 0;
  while (tail <= miss_chance / 2) {
    ++rank;
    log_chance += std::log(static_cast<double>(count - rank + 1) / static_cast<double>(rank));
    tail += std::exp(log_chance);
  }
  return rank;
}

}  // namespace

double quantile(std::vector<double> samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  const double place = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(samples.at(below), samples[std::min(below + 1, samples.size() - 1)],
                   place - static_cast<double>(below));
}

std::optional<Interval> median_interval(std::vector<double> samples, double miss_chance) {
  const size_t rank = interval_rank(samples.size(), miss_chance);
  if (rank == 0) return std::nullopt;
  std::sort(samples.begin(), samples.end());
  return Interval{samples[rank - 1], samples[samples.size() - rank]};
}

int fewest_samples(double miss_chance, int outliers) {
  size_t count = 1;
  while (interval_rank(count, miss_chance) <= static_cast<size_t>(outliers)) ++count;
  return static_cast<int>(count);
}

// Mann and Kendall's test: the pairs that rise, less those that fall.
std::optional<double> steady_trend(const std::vector<double>& series) {
  constexpr double kDeviations = 2.2;  // Chance reaches this about once in forty times.
  double balance = 0;
  for (size_t later = 1; later < series.size(); ++later) {
    for (size_t earlier = 0; earlier < later; ++earlier) {
      if (series[later] != series[earlier]) balance += series[later] > series[earlier] ? 1 : -1;
    }
  }
  const auto count = static_cast<double>(series.size());
  const double deviation = std::sqrt(count * (count - 1) * (2 * count + 5) / 18);
  if (std::abs(balance) - 1 <= kDeviations * deviation) return std::nullopt;
  const auto third = std::ssize(series) / 3;
  return median({series.end() - third, series.end()}) /
         median({series.begin(), series.begin() + third});
}

}  // namespace dyno
