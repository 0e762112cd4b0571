#pragma once

#include "analysis/prediction/work_terms.h"

// Corrects the speed model by what one engine has done on one device.
namespace dyno {

struct Observation {
  Terms usual_seconds;
  double seconds = 0;
  double error_factor = 1;  // The runs behind `seconds` leave it uncertain by this, either way.
};

// Pools repeated runs of one test, each of `tokens` tokens a pass. The error factor covers every
// run and its interval. With one or two samples in all, it is at least `estimate_factor`.
Observation pool_repeats(Terms usual_seconds, double tokens, const std::vector<const Result*>& runs,
                         double estimate_factor);

// The speeds that a run leaves open: its interval, or else the range of its samples.
Interval observed_range(const Result& run);

struct TimeEstimate {
  double seconds = 0;
  double error_factor = 1;  // Nine in ten should lie within it, either way.
};

// Each term gets a factor: the product of one for the engine, one for the term's group and one for
// the term itself. Their logarithms have normal priors around zero, so one run moves the whole
// engine, later ones tell the terms apart, and a term that no run has seen widens the error.
// The error is never less than that of an observation, nor than their scatter about the fit.
class Calibration {
 public:
  // There must be at least one.
  explicit Calibration(const std::vector<Observation>& observations);

  TimeEstimate estimate(const Terms& usual_seconds) const;
  int observation_count() const { return observation_count_; }

 private:
  struct Linearized {
    double seconds = 0;
    std::map<std::string, double> slopes;  // Of the time's logarithm, by each factor's.
  };
  Linearized linearize(const Terms& usual_seconds) const;
  std::vector<double> dense(const std::map<std::string, double>& by_factor) const;
  void improve(const std::vector<Observation>& observations, bool distrusts_outliers);

  int observation_count_;
  std::map<std::string, double> logarithms_;
  std::vector<std::vector<double>> precision_;
  double scatter_ = 0;
  double least_error_factor_ = 1;
};

}  // namespace dyno
