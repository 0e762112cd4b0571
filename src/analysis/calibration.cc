#include "analysis/calibration.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dyno {
namespace {

// Standard deviations of natural logarithms. A build without vector instructions is ten times off.
constexpr double kEngineDeviation = 2;
constexpr double kGroupDeviation = 0.6;
constexpr double kTypeDeviation = 0.25;
constexpr double kRunDeviation = 0.05;
constexpr double kNineInTen = 1.645;
constexpr double kDeviationsPerMedianError = 1.4826;
constexpr int kFitSteps = 40;

// The engine's factor has an empty name.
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

// The matrix is positive definite, so it needs no pivoting.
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

Calibration::Calibration(const std::vector<Observation>& observations)
    : observation_count_(static_cast<int>(observations.size())) {
  for (const Observation& observation : observations) {
    for (const auto& term : observation.usual_seconds) {
      for (const std::string& factor : factors_of(term.first)) logarithms_[factor] = 0;
    }
  }
  for (int step = 0; step < kFitSteps; ++step) improve(observations, 2 * step >= kFitSteps);
  std::vector<double> errors;
  errors.reserve(observations.size());
  for (const Observation& one : observations) {
    errors.push_back(std::abs(std::log(one.seconds / linearize(one.usual_seconds).seconds)));
  }
  scatter_ = std::max(kRunDeviation, kDeviationsPerMedianError * median(errors));
}

Calibration::Linearized Calibration::linearize(const Terms& usual_seconds) const {
  Linearized linear;
  for (const auto& [term, usual] : usual_seconds) {
    const std::vector<std::string> factors = factors_of(term);
    double seconds = usual;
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

// Half a Gauss-Newton step: a whole one can overshoot on sums of exponentials.
void Calibration::improve(const std::vector<Observation>& observations, bool distrusts_outliers) {
  const size_t size = logarithms_.size();
  precision_.assign(size, std::vector<double>(size));
  std::vector<double> pulls;
  for (const auto& [factor, logarithm] : logarithms_) {
    precision_[pulls.size()][pulls.size()] = 1 / prior_variance(factor);
    pulls.push_back(-logarithm / prior_variance(factor));
  }
  for (const Observation& observation : observations) {
    const Linearized linear = linearize(observation.usual_seconds);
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

TimeEstimate Calibration::estimate(const Terms& usual_seconds) const {
  const Linearized linear = linearize(usual_seconds);
  const std::vector<double> slopes = dense(linear.slopes);
  const std::vector<double> spread = solve_linear(precision_, slopes);
  double variance =
      std::inner_product(slopes.begin(), slopes.end(), spread.begin(), scatter_ * scatter_);
  for (const auto& [factor, slope] : linear.slopes) {
    if (!logarithms_.contains(factor)) variance += slope * slope * prior_variance(factor);
  }
  return {linear.seconds, std::exp(kNineInTen * std::sqrt(variance))};
}

}  // namespace dyno
