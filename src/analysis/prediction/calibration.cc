#include "analysis/prediction/calibration.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dyno {
namespace {

// The next three are the standard deviations of the priors, in natural logarithms.
// The backend's is wide, because a build without vector instructions is ten times slower.
constexpr double kEngineDeviation = 2;
// This applies to a group of terms, such as all matmuls on superblocks.
constexpr double kGroupDeviation = 0.6;
// This applies to one tensor type within a group.
constexpr double kTypeDeviation = 0.25;
// Two runs of one test differ by about this much, in natural logarithms.
constexpr double kRunDeviation = 0.05;
// A normal variable is within this many standard deviations nine times in ten.
constexpr double kNineInTen = 1.645;
// This converts a median absolute deviation to a normal distribution's standard deviation.
constexpr double kDeviationsPerMedianError = 1.4826;
// The fit takes this many steps. In the second half of them, outliers get less weight.
constexpr int kFitSteps = 40;
// Below this many samples there is no 95% interval, and their range understates the noise.
constexpr size_t kMinSamplesForInterval = 6;
// Below this many samples, even their range says nothing.
constexpr size_t kMinSamplesForRange = 3;
// An observation that has a range but no interval is uncertain by at least this factor.
constexpr double kFewSamplesErrorFactor = 1.2;

// The factor for the whole backend has an empty name.
double prior_variance(const std::string& factor) {
  const bool is_type = factor.find('/') != std::string::npos;
  return std::pow(factor.empty() ? kEngineDeviation : (is_type ? kTypeDeviation : kGroupDeviation),
                  2);
}

std::vector<std::string> factors_of(const std::string& term) {
  std::vector<std::string> factors{"", term_group(term)};
  if (factors.back() != term) factors.push_back(term);
  return factors;
}

// This is Gauss-Jordan elimination. The matrix is positive definite, so it needs no pivoting.
std::vector<double> solve_linear(std::vector<std::vector<double>> matrix,
                                 std::vector<double> values) {
  const size_t size = values.size();
  for (size_t pivot = 0; pivot < size; ++pivot) {
    for (size_t row = 0; row < size; ++row) {
      if (row == pivot) continue;
      const double ratio = matrix[row][pivot] / matrix[pivot][pivot];
      for (size_t column = pivot; column < size; ++column) {
        matrix[row][column] -= ratio * matrix[pivot][column];
      }
      values[row] -= ratio * values[pivot];
    }
  }
  for (size_t row = 0; row < size; ++row) values[row] /= matrix[row][row];
  return values;
}

}  // namespace

Interval observed_range(const Result& run) {
  if (run.interval) return *run.interval;
  if (run.samples.empty()) return {run.value.value(), run.value.value()};
  const auto [low, high] = std::minmax_element(run.samples.begin(), run.samples.end());
  return {*low, *high};
}

Observation pool_repeats(Terms prior_seconds, double tokens, const std::vector<const Result*>& runs,
                         double estimate_factor) {
  std::vector<double> seconds;
  size_t samples = 0;
  for (const Result* run : runs) {
    seconds.push_back(tokens / run->value.value());
    samples += run->interval ? kMinSamplesForInterval : std::max<size_t>(run->samples.size(), 1);
  }
  Observation pooled{std::move(prior_seconds), median(seconds)};
  if (samples < kMinSamplesForInterval) pooled.error_factor = kFewSamplesErrorFactor;
  if (samples < kMinSamplesForRange) pooled.error_factor = estimate_factor;
  const double speed = tokens / pooled.seconds;
  for (const Result* run : runs) {
    const Interval range = observed_range(*run);
    pooled.error_factor =
        std::max({pooled.error_factor, range.high / speed, range.low > 0 ? speed / range.low : 1});
  }
  return pooled;
}

Calibration::Calibration(const std::vector<Observation>& observations)
    : observation_count_(static_cast<int>(observations.size())) {
  for (const Observation& observation : observations) {
    for (const auto& term : observation.prior_seconds) {
      for (const std::string& factor : factors_of(term.first)) logarithms_[factor] = 0;
    }
  }
  for (int step = 0; step < kFitSteps; ++step) improve(observations, 2 * step >= kFitSteps);
  std::vector<double> errors;
  std::vector<double> covering_factors;
  for (const Observation& one : observations) {
    errors.push_back(std::abs(std::log(one.seconds / linearize(one.prior_seconds).seconds)));
    covering_factors.push_back(std::exp(errors.back()) * one.error_factor);
    min_error_factor_ = std::max(min_error_factor_, one.error_factor);
  }
  // The band must hold nine in ten of the observations, each with its own error.
  std::sort(covering_factors.begin(), covering_factors.end());
  const size_t covered = covering_factors.size() - covering_factors.size() / 10;
  min_error_factor_ = std::max(min_error_factor_, covering_factors[covered - 1]);
  scatter_ = std::max(kRunDeviation, kDeviationsPerMedianError * median(errors));
}

Calibration::Linearized Calibration::linearize(const Terms& prior_seconds) const {
  Linearized linear;
  for (const auto& [term, prior] : prior_seconds) {
    const std::vector<std::string> factors = factors_of(term);
    double seconds = prior;
    for (const std::string& factor : factors) {
      if (logarithms_.contains(factor)) seconds *= std::exp(logarithms_.at(factor));
    }
    linear.seconds += seconds;
    for (const std::string& factor : factors) linear.slopes[factor] += seconds;
  }
  for (auto& slope : linear.slopes) slope.second /= linear.seconds;
  return linear;
}

std::vector<double> Calibration::dense(const std::map<std::string, double>& by_factor) const {
  std::vector<double> values;
  values.reserve(logarithms_.size());
  for (const auto& known : logarithms_) {
    values.push_back(by_factor.contains(known.first) ? by_factor.at(known.first) : 0);
  }
  return values;
}

// Takes half of a Gauss-Newton step, because a whole one can overshoot on sums of exponentials.
void Calibration::improve(const std::vector<Observation>& observations, bool distrusts_outliers) {
  const size_t size = logarithms_.size();
  precision_.assign(size, std::vector<double>(size));
  std::vector<double> pulls;
  for (const auto& [factor, logarithm] : logarithms_) {
    precision_[pulls.size()][pulls.size()] = 1 / prior_variance(factor);
    pulls.push_back(-logarithm / prior_variance(factor));
  }
  for (const Observation& observation : observations) {
    const Linearized linear = linearize(observation.prior_seconds);
    const std::vector<double> slopes = dense(linear.slopes);
    const double error = std::log(observation.seconds / linear.seconds);
    const double weight =
        1 / (kRunDeviation * kRunDeviation + (distrusts_outliers ? error * error / 4 : 0));
    for (size_t row = 0; row < size; ++row) {
      pulls[row] += weight * slopes[row] * error;
      for (size_t column = 0; column < size; ++column) {
        precision_[row][column] += weight * slopes[row] * slopes[column];
      }
    }
  }
  const std::vector<double> step = solve_linear(precision_, pulls);
  size_t index = 0;
  for (auto& factor : logarithms_) factor.second += std::clamp(step[index++] / 2, -1.0, 1.0);
}

TimeEstimate Calibration::estimate(const Terms& prior_seconds) const {
  const Linearized linear = linearize(prior_seconds);
  const std::vector<double> slopes = dense(linear.slopes);
  const std::vector<double> spread = solve_linear(precision_, slopes);
  double variance =
      std::inner_product(slopes.begin(), slopes.end(), spread.begin(), scatter_ * scatter_);
  for (const auto& [factor, slope] : linear.slopes) {
    if (!logarithms_.contains(factor)) variance += slope * slope * prior_variance(factor);
  }
  return {linear.seconds, std::max(min_error_factor_, std::exp(kNineInTen * std::sqrt(variance)))};
}

}  // namespace dyno
