// The part of Traffic that turns its trials into a Run.
#include <algorithm>

#include "commands/traffic/traffic.h"
#include "commands/traffic/traffic_keys.h"
#include "render/cells.h"

namespace dyno::traffic {

Result Traffic::blank_for(const BenchSubject& subject) const {
  Result blank{.kind = ResultKind::kTraffic,
               .backend = subject.backend->kind(),
               .label = subject.label,
               .model = source_.name(),
               .settings = subject.backend->settings()};
  blank.settings.set(traffic_key::kWorkload, request_.scenario->name());
  if (subject.backend->workers().kind == Workers::Kind::kRemote) {
    blank.metrics.set(metric_key::kRemote, true);
  }
  if (sizer_) blank.settings.set(setting_key::kContext, sizer_->size().context);
  if (const auto seconds = request_.limits.max_ttft_seconds) {
    blank.settings.set(traffic_key::kMaxTtftMs, 1e3 * *seconds);
  }
  if (const auto speed = request_.limits.min_speed) {
    blank.settings.set(traffic_key::kMinSpeed, *speed);
  }
  return blank;
}

// A backend that failed keeps the loads that it had finished.
void Traffic::add_results(size_t index, std::vector<Result>& results) const {
  const BenchSubject& subject = subjects_[index];
  const BackendRecord& record = records_[index];
  const Result blank = blank_for(subject);
  const size_t first = results.size();
  const std::optional<Load> knee = find_knee(record);
  Disturbance disturbance;
  for (const auto& [load, one] : record.loads) {
    for (Result& result : load_results(blank, load, one, load == knee)) {
      results.push_back(std::move(result));
    }
    if (!disturbance) disturbance = one.disturbance;
  }
  if (results.size() > first) {
    std::vector<Warning>& warnings = results[first].warnings;
    warnings.insert(warnings.end(), subject.warnings.begin(), subject.warnings.end());
    for (Warning& warning : disturbance_warnings(guard_.conditions())) {
      warnings.push_back(std::move(warning));
    }
    if (const std::string why = sizer_.value().shortening(); !why.empty()) {
      warnings.push_back({WarningCode::kShortened, why});
    }
  }
  if (!subject.is_running()) {
    Result& failure = results.emplace_back(blank);
    failure.test = request_.searches() ? FixedTest::kCapacity : FixedTest::kThroughput;
    failure.unit = request_.searches() ? Unit::kUsers : Unit::kTokensPerSecond;
    failure.status = subject.status;
    failure.reason = subject.reason;
  } else if (record.capacity &&
             (record.capacity->load.level > 0 || !record.capacity->is_lower_bound)) {
    Result& capacity = results.emplace_back(blank);
    capacity.test = FixedTest::kCapacity;
    capacity.unit = record.capacity->load.is_rate() ? Unit::kRequestsPerSecond : Unit::kUsers;
    capacity.value = record.capacity->load.level;
    capacity.metrics.set(traffic_key::kIsLowerBound, record.capacity->is_lower_bound);
    capacity.metrics.set(traffic_key::kIsConfirmed, record.capacity->is_confirmed);
    capacity.record_load(disturbance);
  }
}

std::vector<Comparison> Traffic::judge(std::vector<Result>& results) const {
  std::vector<Comparison> comparisons;
  for (size_t subject = 0; subject < subjects_.size(); ++subject) {
    for (size_t test = 0; test < request_.loads.size() * kComparedMeasures; ++test) {
      const Measure& measure = measures()[test % kComparedMeasures];
      const Load& load = request_.loads[test / kComparedMeasures];
      const auto locate = [&](size_t index) -> Result& {
        return *std::find_if(results.begin(), results.end(), [&](const Result& result) {
          return result.label == subjects_[index].label && result.test == measure.test &&
                 load_text(result) == load.text() &&
                 result.settings.text(setting_key::kTurns) ==
                     (measure.turns == nullptr ? "" : measure.turns);
        });
      };
      std::optional<Comparison> comparison = series_.value().judge(subject, test, locate);
      const std::optional<Pairing> pairing = series_.value().pairing_of(subject, test);
      if (!comparison || !pairing) continue;
      // A server that refuses requests answers the rest sooner.
      if (records_[subject].loads.at(load).pooled.failed > 0 ||
          records_[pairing->baseline].loads.at(load).pooled.failed > 0) {
        comparison->verdict = Verdict::kInconclusive;
        comparison->confirmed = false;
        comparison->reason = "requests failed, so the two did not do the same work.";
      }
      comparisons.push_back(*comparison);
    }
  }
  return comparisons;
}

void Traffic::report(Run& run) const {
  std::vector<Result> results;
  run.advice.clear();
  for (size_t index = 0; index < subjects_.size(); ++index) {
    add_results(index, results);
    for (Advice& advice :
         advise_on_traffic(subjects_[index].label, records_[index], request_.limits)) {
      run.advice.push_back(std::move(advice));
    }
  }
  run.set_results(std::move(results));
  if (series_) run.comparisons = judge(run.results);
}

bool Traffic::any_failed(const Run& /*run*/) const {
  return !std::all_of(subjects_.begin(), subjects_.end(), std::mem_fn(&BenchSubject::is_running));
}

}  // namespace dyno::traffic
