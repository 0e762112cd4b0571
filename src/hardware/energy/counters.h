#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/files.h"
#include "hardware/gpu.h"

// Finds the machine's energy counters. docs/energy.md lists them.
namespace dyno {

// One part of the machine whose energy can be read. No two domains overlap.
struct EnergyDomain {
  enum class Reading {
    kJoules,  // The reading is a running total.
    kWatts,
  };

  std::string name;
  Reading reading = Reading::kJoules;
  bool is_discrete_gpu = false;
  // It gives nothing if the reading fails.
  std::function<std::optional<double>()> read{};
  // A running total starts again from zero at this value. It is 0 if the total does not wrap.
  double wrap_joules = 0;
};

struct EnergyCounters {
  std::vector<EnergyDomain> domains;
  // Each of these says what would make a further counter readable. Later lines are commands.
  std::vector<std::string> remedies;
};

// Reads RAPL and the GPUs' hwmon sensors under `sysfs`.
EnergyCounters find_sysfs_counters(const std::vector<Gpu>& gpus, const Path& sysfs);

// Reads NVIDIA's cards through the driver's NVML library.
EnergyCounters find_nvml_counters();

// Gives both. LLM_DYNO_SYSFS replaces /sys.
EnergyCounters find_energy_counters(const std::vector<Gpu>& gpus);

}  // namespace dyno
