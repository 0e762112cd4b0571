#pragma once

#include <future>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "hardware/energy/trace.h"

namespace dyno {

struct PowerReading {
  // This is absent if the time was too short for the slowest of the counters.
  std::optional<double> watts{};
  std::optional<double> idle_watts{};
  std::string domains{};  // This names what was added up.
};

// Work on the CPU alone is not charged for cards that stand idle beside it.
enum class PowerScope { kProcessor, kWithGpus };

// Polls energy counters on a thread of its own, for as long as it lives.
class EnergyMeter {
 public:
  explicit EnergyMeter(std::vector<EnergyDomain> domains);
  EnergyMeter(const EnergyMeter&) = delete;
  EnergyMeter& operator=(const EnergyMeter&) = delete;
  ~EnergyMeter();

  // Says when the machine was idle.
  void set_idle(const TimeSpan& span) { idle_ = {span}; }

  // It gives nothing if no counter in the scope has ever moved.
  std::optional<PowerReading> power_during(std::span<const TimeSpan> spans, PowerScope scope) const;

 private:
  void poll_until(const std::future<void>& stopped);

  std::vector<EnergyDomain> domains_;
  std::vector<TimeSpan> idle_;
  mutable std::mutex mutex_;
  std::vector<EnergyTrace> traces_;
  std::promise<void> stop_;
  std::thread poller_;
};

}  // namespace dyno
