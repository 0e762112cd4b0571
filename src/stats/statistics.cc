#include "stats/statistics.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

namespace dyno {
namespace {

// The number of samples under the true median is binomial. This gives the largest rank for which
// the chance of fewer is at most alpha / 2. Logarithms keep long runs from underflowing.
size_t interval_rank(size_t count, double alpha) {
  double log_chance = static_cast<double>(count) * std::log(0.5);
  double tail = std::exp(log_chance);
  size_t rank = 0;
  while (tail <= alpha / 2) {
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

std::optional<double> supported_quantile(const std::vector<double>& samples, double fraction) {
  constexpr double kSamplesAbove = 2;
  if (static_cast<double>(samples.size()) < std::round(kSamplesAbove / (1 - fraction))) {
    return std::nullopt;
  }
  return quantile(samples, fraction);
}

std::optional<Interval> median_interval(std::vector<double> samples, double alpha) {
  const size_t rank = interval_rank(samples.size(), alpha);
  if (rank == 0) return std::nullopt;
  std::sort(samples.begin(), samples.end());
  return Interval{samples[rank - 1], samples[samples.size() - rank]};
}

MeanEstimate mean_by_batches(const std::vector<double>& series) {
  constexpr int64_t kBatches = 32;
  constexpr double kStudentQuantile = 2.04;  // This is for 31 degrees of freedom.
  const int64_t count = std::ssize(series);
  const auto mean_of = [&](int64_t first, int64_t end) {
    return std::accumulate(series.begin() + first, series.begin() + end, 0.0) /
           static_cast<double>(end - first);
  };
  const double mean = mean_of(0, count);
  if (count < 2 * kBatches) return {mean, std::nullopt};
  double squares = 0;
  for (int64_t batch = 0; batch < kBatches; ++batch) {
    squares +=
        std::pow(mean_of(batch * count / kBatches, (batch + 1) * count / kBatches) - mean, 2);
  }
  const double margin = kStudentQuantile * std::sqrt(squares / (kBatches - 1) / kBatches);
  return {mean, Interval{mean - margin, mean + margin}};
}

int min_samples(double alpha, int outliers) {
  size_t count = 1;
  while (interval_rank(count, alpha) <= static_cast<size_t>(outliers)) ++count;
  return static_cast<int>(count);
}

// This is the Mann-Kendall test, whose statistic is the rising pairs minus the falling pairs.
std::optional<double> steady_trend(const std::vector<double>& series) {
  // Chance alone reaches this many standard deviations about once in forty times.
  constexpr double kDeviations = 2.2;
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
