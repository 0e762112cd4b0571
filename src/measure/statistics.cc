#include "measure/statistics.h"

#include <algorithm>
#include <cmath>

namespace dyno {

double quantile(std::vector<double> samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  const double place = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(samples.at(below), samples[std::min(below + 1, samples.size() - 1)],
                   place - static_cast<double>(below));
}

std::optional<Interval> median_interval(std::vector<double> samples) {
  // The number of samples under the true median is binomial. `rank` becomes the largest for which
  // the chance of fewer than `rank` is at most 2.5%. Logarithms keep long runs from underflowing.
  const size_t count = samples.size();
  double log_chance = static_cast<double>(count) * std::log(0.5);
  double tail = std::exp(log_chance);
  size_t rank = 0;
  while (tail <= 0.025) {
    ++rank;
    log_chance += std::log(static_cast<double>(count - rank + 1) / static_cast<double>(rank));
    tail += std::exp(log_chance);
  }
  if (rank == 0) return std::nullopt;
  std::sort(samples.begin(), samples.end());
  return Interval{samples[rank - 1], samples[count - rank]};
}

}  // namespace dyno
