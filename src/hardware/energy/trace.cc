#include "hardware/energy/trace.h"

#include <algorithm>

namespace dyno {
namespace {

// An update's time is known only to within one poll, so a shorter stretch would be imprecise.
constexpr double kMinCoveredSeconds = 0.2;
constexpr double kMinCoveredShare = 0.5;
// No one domain draws this much, so a larger step is a counter that was reset.
constexpr double kMaxPlausibleWatts = 5000;

}  // namespace

void EnergyTrace::add(double time, std::optional<double> reading) {
  if (reading_ == EnergyDomain::Reading::kJoules) {
    if (reading) add_total(time, *reading);
  } else if (reading) {
    add_power(time, *reading);
  } else {
    latest_.reset();
  }
}

// A new value is the mean since the one before. A value that stays may be stale, or truly steady.
void EnergyTrace::add_power(double time, double watts) {
  constexpr double kLongestAveragingSeconds = 1;
  if (latest_) {
    const TimeSpan span{latest_->time, time};
    if (watts == latest_->value && span.seconds() <= kLongestAveragingSeconds) return;
    steps_.push_back({span, watts * span.seconds()});
  }
  latest_ = {time, watts};
}

// The first reading may be of any age, so steps begin where the total first changes.
void EnergyTrace::add_total(double time, double joules) {
  if (!first_total_) first_total_ = joules;
  if (joules == (latest_ ? latest_->value : *first_total_)) return;
  if (latest_) {
    const double used = joules - latest_->value + (joules < latest_->value ? wrap_joules_ : 0);
    const TimeSpan span{latest_->time, time};
    if (used > 0 && used < kMaxPlausibleWatts * std::max(span.seconds(), 1.0)) {
      steps_.push_back({span, used});
    }
  }
  latest_ = {time, joules};
}

std::optional<double> EnergyTrace::watts_during(std::span<const TimeSpan> spans) const {
  double seconds = 0;
  double covered_seconds = 0;
  double joules = 0;
  for (const TimeSpan& span : spans) {
    seconds += span.seconds();
    auto step = std::partition_point(steps_.begin(), steps_.end(),
                                     [&](const Step& one) { return one.span.start < span.start; });
    for (; step != steps_.end() && step->span.end <= span.end; ++step) {
      covered_seconds += step->span.seconds();
      joules += step->joules;
    }
  }
  if (covered_seconds < std::max(kMinCoveredSeconds, kMinCoveredShare * seconds)) {
    return std::nullopt;
  }
  return joules / covered_seconds;
}

}  // namespace dyno
