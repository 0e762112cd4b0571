#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hardware/activity.h"
#include "results/result.h"

// Warnings about what slowed a run as a whole, where repeating a sample would not help. There is no
// clock in here.
namespace dyno {

struct Conditions {
  Activity activity{};  // This counts the rounds only, and not the time between them.
  double seconds = 0;
  int cpus = 1;
  std::string power_saving{};
};

std::vector<Warning> disturbance_warnings(const Conditions& conditions);

// Warns if the machine's speed changed steadily. Each row's times are in the order of the rounds.
std::optional<Warning> drift_warning(const std::vector<std::vector<double>>& times_by_row);

}  // namespace dyno
