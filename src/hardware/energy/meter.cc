#include "hardware/energy/meter.h"

#include "base/text.h"

namespace dyno {

EnergyMeter::EnergyMeter(std::vector<EnergyDomain> domains)
    : domains_(std::move(domains)),
      traces_(domains_.begin(), domains_.end()),
      poller_([this, stopped = stop_.get_future()] { poll_until(stopped); }) {}

EnergyMeter::~EnergyMeter() {
  stop_.set_value();
  poller_.join();
}

void EnergyMeter::poll_until(const std::future<void>& stopped) {
  constexpr std::chrono::milliseconds kPollPeriod(20);
  do {
    for (size_t index = 0; index < domains_.size(); ++index) {
      const std::optional<double> reading = domains_[index].read();
      const double time = monotonic_seconds();
      const std::scoped_lock lock(mutex_);
      traces_[index].add(time, reading);
    }
  } while (stopped.wait_for(kPollPeriod) == std::future_status::timeout);
}

std::optional<PowerReading> EnergyMeter::power_during(std::span<const TimeSpan> spans,
                                                      PowerScope scope) const {
  const auto add = [](std::optional<double>& total, std::optional<double> part) {
    total = total && part ? std::optional(*total + *part) : std::nullopt;
  };
  PowerReading reading{.watts = 0, .idle_watts = 0};
  std::vector<std::string> names;
  const std::scoped_lock lock(mutex_);
  for (size_t index = 0; index < domains_.size(); ++index) {
    const bool is_in_scope = scope == PowerScope::kWithGpus || !domains_[index].is_discrete_gpu;
    if (!is_in_scope || !traces_[index].is_alive()) continue;
    names.push_back(domains_[index].name);
    add(reading.watts, traces_[index].watts_during(spans));
    add(reading.idle_watts, traces_[index].watts_during(idle_));
  }
  reading.domains = join(names, ", ");
  return names.empty() ? std::nullopt : std::optional(reading);
}

}  // namespace dyno
