#pragma once

#include <optional>
#include <vector>

namespace dyno {

struct Interval {
  double low;
  double high;
};

inline constexpr double kMissChance = 0.05;  // Of a 95% interval.

// Interpolates between neighbours. `samples` must not be empty.
double quantile(std::vector<double> samples, double fraction);

inline double median(const std::vector<double>& samples) {
  return quantile(samples, 0.5);
}

// Misses the true median with at most this chance, whatever the distribution: it is the sign
// test's interval, a pair of the samples themselves. At 5% there is none below six samples.
std::optional<Interval> median_interval(std::vector<double> samples,
                                        double miss_chance = kMissChance);

// The fewest samples whose interval leaves out `outliers` of them at each end.
int fewest_samples(double miss_chance, int outliers);

// The last third's median over the first third's, if the series rises or falls more steadily than
// chance explains.
std::optional<double> steady_trend(const std::vector<double>& series);

}  // namespace dyno
