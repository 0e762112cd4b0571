#pragma once

#include <optional>
#include <vector>

namespace dyno {

struct Interval {
  double low;
  double high;
};

// This is alpha: the chance that a 95% confidence interval misses the true value.
inline constexpr double kAlpha = 0.05;

// Interpolates linearly between neighbouring samples. `samples` must not be empty.
double quantile(std::vector<double> samples, double fraction);

// Gives the quantile only if at least two samples lie above it: 20 for p90, and 200 for p99.
std::optional<double> supported_quantile(const std::vector<double>& samples, double fraction);

inline double median(const std::vector<double>& samples) {
  return quantile(samples, 0.5);
}

// Gives the sign test's confidence interval for the median. Its ends are two of the samples, and
// it holds for any distribution. At an alpha of 5%, fewer than six samples give no interval.
std::optional<Interval> median_interval(std::vector<double> samples, double alpha = kAlpha);

struct MeanEstimate {
  double mean;
  std::optional<Interval> interval;  // This is the 95% interval, which needs 64 values.
};

// Estimates the mean of a series whose neighbouring values may be alike. The interval comes from
// the means of 32 consecutive batches, which are nearly independent. `series` must not be empty.
MeanEstimate mean_by_batches(const std::vector<double>& series);

// Gives the smallest number of samples whose interval leaves out `outliers` of them at each end.
int min_samples(double alpha, int outliers);

// If the series rises or falls more steadily than chance explains, this gives the median of its
// last third over the median of its first third.
std::optional<double> steady_trend(const std::vector<double>& series);

}  // namespace dyno
