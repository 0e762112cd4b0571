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

inline double median(const std::vector<double>& samples) {
  return quantile(samples, 0.5);
}

// Gives the sign test's confidence interval for the median. Its ends are two of the samples, and
// it holds for any distribution. At an alpha of 5%, fewer than six samples give no interval.
std::optional<Interval> median_interval(std::vector<double> samples, double alpha = kAlpha);

// Gives the smallest number of samples whose interval leaves out `outliers` of them at each end.
int min_samples(double alpha, int outliers);

// If the series rises or falls more steadily than chance explains, this gives the median of its
// last third over the median of its first third.
std::optional<double> steady_trend(const std::vector<double>& series);

}  // namespace dyno
