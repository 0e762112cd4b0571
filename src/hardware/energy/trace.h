#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/clock.h"
#include "hardware/energy/counters.h"

namespace dyno {

// Turns one domain's readings into its power over any stretch of time. There is no clock in here.
class EnergyTrace {
 public:
  explicit EnergyTrace(const EnergyDomain& domain)
      : reading_(domain.reading), wrap_joules_(domain.wrap_joules) {}

  // Readings come in the order of their times. One that failed is absent.
  void add(double time, std::optional<double> reading);

  // Whether the counter has been seen to move.
  bool is_alive() const { return !steps_.empty(); }

  // Gives the mean power in these spans, from the counter's updates inside them alone, so that
  // nothing before or after a span counts. It gives nothing if those updates cover too little.
  std::optional<double> watts_during(std::span<const TimeSpan> spans) const;

 private:
  // This much was used between two updates of the counter.
  struct Step {
    TimeSpan span;
    double joules;
  };
  struct Update {
    double time;
    double value;
  };

  void add_power(double time, double watts);
  void add_total(double time, double joules);

  EnergyDomain::Reading reading_;
  double wrap_joules_;
  std::optional<double> first_total_;
  std::optional<Update> latest_;
  std::vector<Step> steps_;
};

}  // namespace dyno
