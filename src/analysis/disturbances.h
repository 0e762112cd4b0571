#pragma once

#include <vector>

#include "hardware/activity.h"
#include "measure/result.h"

// What may have spoilt a run's timings. There is no clock in here.
namespace dyno {

struct Conditions {
  Activity activity{};  // During the rounds, and not between them.
  double seconds = 0;
  int cpus = 1;
  std::string power_saving{};
  // False when a container or a server does some of it, which then looks like another's load.
  bool work_is_our_own = true;
};

std::vector<Warning> disturbance_warnings(const Conditions& conditions);

// From each row's times, in the order of the rounds.
std::optional<Warning> drift_warning(const std::vector<std::vector<double>>& times_by_row);

}  // namespace dyno
