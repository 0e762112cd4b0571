#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "hardware/energy/meter.h"
#include "measure/rounds.h"

namespace dyno {

// Reads the machine's power during a run. It does nothing on a machine without counters.
class PowerWatch {
 public:
  // Measures the idle power, so make it before any work starts, and under the machine lock.
  PowerWatch(const Machine& machine, RoundGuard& guard, Reporter& reporter);

  // Gives the power of the domains that `round` ran on, or nothing if it ran on another machine.
  std::optional<PowerReading> during(std::span<const TimeSpan> spans, const Round& round,
                                     const Workers& workers) const;

 private:
  std::unique_ptr<EnergyMeter> meter_;
};

// One round's power while it ran at this speed.
struct EnergySample {
  PowerReading power;
  double tokens_per_second = 0;
};

// Gives the results `energy` and `power`, which start as copies of `blank`. It gives none if no
// sample has a figure.
std::vector<Result> energy_results(const Result& blank, const std::string& during,
                                   const std::vector<EnergySample>& samples);

// Gives a warning if there were counters, but the work was too short for them in every round.
std::optional<Warning> slow_counter_warning(const std::vector<EnergySample>& samples);

}  // namespace dyno
