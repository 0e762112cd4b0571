#pragma once

#include "analysis/prediction/work_terms.h"

// A calibration corrects the speed model with the speeds that one backend reached on one device.
namespace dyno {

// One test, with the time that the speed model expects of each term, and the time that it took.
struct Observation {
  Terms prior_seconds;
  double seconds = 0;
  double error_factor = 1;  // `seconds` is uncertain by this factor, either way.
};

// Pools repeated runs of a test that has `tokens` tokens in each pass. The error factor covers
// every run and its interval. With only one or two samples in all, it is at least
// `estimate_factor`.
Observation pool_repeats(Terms prior_seconds, double tokens, const std::vector<const Result*>& runs,
                         double estimate_factor);

// Gives a run's confidence interval, or else the range of its samples.
Interval observed_range(const Result& run);

struct TimeEstimate {
  double seconds = 0;
  double error_factor = 1;  // Nine in ten real times should be within this factor, either way.
};

// This is a hierarchical Bayesian fit. Each term's prior time is multiplied by three factors: one
// for the backend, one for the term's group and one for the term itself. Their logarithms have
// normal priors around zero. So the first run rescales the whole backend, later runs tell the terms
// apart, and a term that no run has exercised widens the error. The error is never less than that
// of an observation, nor than the observations' scatter about the fit.
class Calibration {
 public:
  // There must be at least one observation.
  explicit Calibration(const std::vector<Observation>& observations);

  TimeEstimate estimate(const Terms& prior_seconds) const;
  int observation_count() const { return observation_count_; }

 private:
  struct Linearized {
    double seconds = 0;
    std::map<std::string, double> slopes;  // Each is d log(seconds) / d log(factor).
  };
  Linearized linearize(const Terms& prior_seconds) const;
  std::vector<double> dense(const std::map<std::string, double>& by_factor) const;
  void improve(const std::vector<Observation>& observations, bool distrusts_outliers);

  int observation_count_;
  std::map<std::string, double> logarithms_;    // These are the fitted factors, by name.
  std::vector<std::vector<double>> precision_;  // This is the posterior's inverse covariance.
  double scatter_ = 0;
  double min_error_factor_ = 1;
};

}  // namespace dyno
