#include "dyno/tuner.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>

#include "base/clock.h"
#include "base/error.h"
#include "base/reporter.h"
#include "compute/tuner/profile.h"
#include "compute/tuner/race.h"

namespace dyno {

struct Tuner::State {
  DeviceIdentity device;
  TunerOptions options;
  Path path{};

  // The mutex is never held during a caller's function or a disk access.
  std::mutex mutex{};
  std::map<RequestFields, Finding> findings{};
  std::map<RequestFields, Plan> explicit_plans{};
  std::set<RequestFields> claimed{};
  std::set<RequestFields> recorded{};
  std::set<std::string> warnings{};
  double spent_seconds = 0;
  bool is_finished = false;

  double remaining_seconds() const {
    return options.mode == TuningMode::kStartup && !is_finished
               ? std::max(0.0, options.budget_seconds - spent_seconds)
               : 0;
  }

  void warn_once(const std::string& message) {
    if (const std::lock_guard lock(mutex); !warnings.insert(message).second) return;
    if (options.on_warning) return options.on_warning(message);
    StandardErrorReporter().warning(message);
  }
};

namespace {

RequestFields key_of(const Request& request) {
  return fields_of(bucketed(request));
}

}  // namespace

Tuner::Tuner(DeviceIdentity device, TunerOptions options)
    : state_(new State{std::move(device), std::move(options)}) {
  if (state_->options.mode == TuningMode::kDisabled || state_->options.folder.empty()) return;
  state_->path = profile_path_of(state_->options.folder, state_->device);
  Profile profile = read_profile(state_->path);
  if (!profile.fault.empty()) {
    state_->warn_once(profile.fault + " Until then, plans are heuristic.");
  }
  if (profile.device == state_->device) state_->findings = std::move(profile.findings);
  const double tolerated = state_->options.tolerated_load;
  if (state_->options.mode == TuningMode::kStartup && tolerated > 0) {
    std::erase_if(state_->findings,
                  [&](const auto& entry) { return entry.second.tolerated_load > tolerated; });
  }
}

Tuner::~Tuner() = default;

Choice Tuner::lookup(const Request& request, const Plan& heuristic, const KnowsPlan& knows) {
  const RequestFields key = key_of(request);
  Choice choice{heuristic};
  {
    const std::lock_guard lock(state_->mutex);
    if (const auto given = state_->explicit_plans.find(key);
        given != state_->explicit_plans.end()) {
      choice = {given->second, PlanSource::kExplicit};
    } else if (const auto found = state_->findings.find(key); found != state_->findings.end()) {
      choice = {found->second.winner, state_->recorded.contains(key)
                                          ? PlanSource::kMeasuredAtStartup
                                          : PlanSource::kMeasuredAndCached};
    }
  }
  if (choice.source == PlanSource::kHeuristic || !knows || knows(choice.plan)) return choice;
  if (choice.source == PlanSource::kMeasuredAndCached) {
    const std::lock_guard lock(state_->mutex);
    if (!state_->recorded.contains(key)) state_->findings.erase(key);
  }
  state_->warn_once(fmt::format(
      "the plan '{:.200}' for {} is not one that this device has, so the heuristic is used.{}",
      describe(choice.plan), describe(key),
      choice.source == PlanSource::kExplicit ? "" : " Tune again to replace it."));
  return {heuristic};
}

std::optional<Finding> Tuner::finding(const Request& request) const {
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->findings.find(key_of(request));
  return found == state_->findings.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Plan> Tuner::winners() const {
  const std::lock_guard lock(state_->mutex);
  std::vector<Plan> plans;
  plans.reserve(state_->findings.size());
  for (const auto& entry : state_->findings) plans.push_back(entry.second.winner);
  return plans;
}

void Tuner::set_explicit(const Request& request, const Plan& plan) {
  const std::lock_guard lock(state_->mutex);
  state_->explicit_plans[key_of(request)] = plan;
}

bool Tuner::claim(const Request& request) {
  const RequestFields key = key_of(request);
  const std::lock_guard lock(state_->mutex);
  return state_->remaining_seconds() > 0 && !state_->explicit_plans.contains(key) &&
         !state_->findings.contains(key) && state_->claimed.insert(key).second;
}

void Tuner::record(const Request& request, const Finding& finding) {
  if (state_->options.mode != TuningMode::kStartup) return;
  const RequestFields key = key_of(request);
  {
    const std::lock_guard lock(state_->mutex);
    state_->findings[key] = finding;
    state_->recorded.insert(key);
    state_->spent_seconds += finding.tuning_seconds;
  }
  try {
    if (!state_->path.empty()) merge_into_profile(state_->path, state_->device, key, finding);
  } catch (const Error& failure) {
    state_->warn_once(fmt::format("measured plans are not being saved: {}", failure.what()));
  }
}

void Tuner::abandon(const Request& request, double spent_seconds) {
  const std::lock_guard lock(state_->mutex);
  state_->claimed.insert(key_of(request));
  state_->spent_seconds += spent_seconds;
}

bool Tuner::tune(const Request& request, const std::function<Trial()>& prepare,
                 double wanted_seconds) {
  if (!claim(request)) return false;
  const Stopwatch stopwatch;
  std::vector<std::string> warnings;
  std::optional<Finding> found;
  const auto run_race = [&] {
    const Stopwatch own;
    // Another thread may end startup, or spend the budget, in the middle of this race.
    const RaceLimits limits{[&] { return remaining_seconds() > 0 ? own.seconds() : HUGE_VAL; },
                            wanted_seconds, remaining_seconds() - stopwatch.seconds()};
    warnings.clear();
    found = race(prepare(), limits, warnings);
  };
  try {
    if (!state_->options.supervise) {
      run_race();
    } else if (!state_->options.supervise(run_race)) {
      found.reset();
    }
  } catch (...) {
    abandon(request, stopwatch.seconds());
    throw;
  }
  for (const std::string& warning : warnings) {
    state_->warn_once(fmt::format("for {}, {}", describe(request), warning));
  }
  if (!found) {
    abandon(request, stopwatch.seconds());
    return false;
  }
  found->tuning_seconds = stopwatch.seconds();  // This includes freeing the trial's buffers.
  found->tolerated_load = state_->options.tolerated_load;
  record(request, *found);
  return true;
}

void Tuner::finish_startup() {
  const std::lock_guard lock(state_->mutex);
  state_->is_finished = true;
}

double Tuner::remaining_seconds() const {
  const std::lock_guard lock(state_->mutex);
  return state_->remaining_seconds();
}

Path Tuner::profile_path() const {
  return state_->path;
}

}  // namespace dyno
