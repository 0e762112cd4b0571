#include "measure/power.h"

#include <algorithm>

#include "base/os/interrupt.h"

namespace dyno {

PowerWatch::PowerWatch(const Machine& machine, RoundGuard& guard, Reporter& reporter) {
  constexpr double kIdleSeconds = 1.5;
  std::vector<EnergyDomain> domains = find_energy_counters(machine.gpus).domains;
  if (domains.empty()) return;
  meter_ = std::make_unique<EnergyMeter>(std::move(domains));
  reporter.progress("Reading the idle power");
  TimeSpan idle;
  const Disturbance disturbance = guard.take([&] {
    pause_for(kIdleSeconds);
    idle = TimeSpan::ending_now(kIdleSeconds);
  });
  if (!disturbance) meter_->set_idle(idle);
}

std::optional<PowerReading> PowerWatch::during(std::span<const TimeSpan> spans, const Round& round,
                                               const Workers& workers) const {
  if (!meter_ || spans.empty() || workers.kind == Workers::Kind::kRemote) return std::nullopt;
  return meter_->power_during(
      spans, round.ran_on_local_cpu() ? PowerScope::kProcessor : PowerScope::kWithGpus);
}

std::vector<Result> energy_results(const Result& blank, const std::string& during,
                                   const std::vector<EnergySample>& samples) {
  std::vector<Result> results;
  for (const FixedTest test : {FixedTest::kEnergy, FixedTest::kPower}) {
    Result result = blank;
    result.test = test;
    result.unit = test == FixedTest::kEnergy ? Unit::kJoulesPerToken : Unit::kWatts;
    result.settings.set(setting_key::kDuring, during);
    std::vector<double> above_idle;
    for (const auto& [power, tokens_per_second] : samples) {
      if (!power.watts) continue;
      const double scale = test == FixedTest::kEnergy ? 1 / tokens_per_second : 1;
      result.samples.push_back(scale * *power.watts);
      if (power.idle_watts) above_idle.push_back(scale * (*power.watts - *power.idle_watts));
      result.metrics.set(metric_key::kDomains, power.domains);
    }
    if (result.samples.empty()) return {};
    result.summarize();
    // Work cannot take less than idling does, so the machine was then not really idle.
    if (!above_idle.empty() && median(above_idle) > 0) {
      result.metrics.set(metric_key::kAboveIdle, median(above_idle));
    }
    results.push_back(std::move(result));
  }
  return results;
}

std::optional<Warning> slow_counter_warning(const std::vector<EnergySample>& samples) {
  if (samples.empty() || std::any_of(samples.begin(), samples.end(), [](const EnergySample& one) {
        return one.power.watts.has_value();
      })) {
    return std::nullopt;
  }
  return Warning{WarningCode::kSlowCounter,
                 "work that took under about half a second has no energy figure, because the "
                 "counters move too seldom. Give it more tokens."};
}

}  // namespace dyno
