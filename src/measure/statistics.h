#pragma once

#include <optional>
#include <vector>

namespace dyno {

struct Interval {
  double low;
  double high;
};

// Interpolates between neighbours. `samples` must not be empty.
double quantile(std::vector<double> samples, double fraction);

inline double median(const std::vector<double>& samples) {
  return quantile(samples, 0.5);
}

// Holds the true median at least 95% of the time, whatever the distribution: it is the sign
// test's interval, a pair of the samples themselves. Below six samples there is none.
std::optional<Interval> median_interval(std::vector<double> samples);

}  // namespace dyno
