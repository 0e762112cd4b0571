#include "results/tuning_rows.h"

namespace dyno {
namespace {

namespace tuning_key {
constexpr Key<std::string> kPlan{"plan"};
constexpr Key<std::string> kHeuristicPlan{"heuristic_plan"};
constexpr Key<std::string> kChange{"change"};
constexpr Key<double> kHeuristicUs{"heuristic_us"};
constexpr Key<double> kGain{"gain"};
constexpr Key<double> kTuningMs{"tuning_ms"};
constexpr Key<int64_t> kCandidates{"candidates"};
constexpr Key<std::string> kTrial{"trial"};
constexpr Key<std::string> kBestPlan{"best_plan"};
constexpr Key<double> kShareOfBest{"share_of_best"};
constexpr Key<int64_t> kAllCandidates{"all_candidates"};
constexpr Key<bool> kApplies{"applies"};
}  // namespace tuning_key

TunedShape take_tuned_shape(Result& row) {
  Properties& metrics = row.metrics;
  const std::optional<std::string> plan = metrics.take(tuning_key::kPlan);
  if (!plan) return {row.id};
  PlanChoice choice{.plan = *plan,
                    .heuristic_plan = metrics.take(tuning_key::kHeuristicPlan).value_or(""),
                    .change = metrics.take(tuning_key::kChange).value_or(""),
                    .heuristic_us = metrics.take(tuning_key::kHeuristicUs).value_or(0),
                    .gain = metrics.take(tuning_key::kGain).value_or(1),
                    .tuning_ms = metrics.take(tuning_key::kTuningMs).value_or(0),
                    .candidates = metrics.take(tuning_key::kCandidates).value_or(0),
                    .trial = metrics.take(tuning_key::kTrial).value_or("")};
  if (const std::optional<std::string> best = metrics.take(tuning_key::kBestPlan)) {
    choice.audit = {*best, metrics.take(tuning_key::kShareOfBest).value_or(0),
                    metrics.take(tuning_key::kAllCandidates).value_or(0)};
  }
  return {row.id, std::move(choice)};
}

TunedDevice tuned_device_of(const Result& row) {
  return {row.device, row.settings.text(setting_key::kInstructionSet),
          row.settings.get(setting_key::kThreads).value_or(0)};
}

}  // namespace

void write_plan_choice(const PlanChoice& choice, Result& row) {
  Properties& metrics = row.metrics;
  metrics.set(tuning_key::kPlan, choice.plan);
  metrics.set(tuning_key::kHeuristicPlan, choice.heuristic_plan);
  metrics.set(tuning_key::kChange, choice.change);
  metrics.set(tuning_key::kHeuristicUs, choice.heuristic_us);
  metrics.set(tuning_key::kGain, choice.gain);
  metrics.set(tuning_key::kTuningMs, choice.tuning_ms);
  metrics.set(tuning_key::kCandidates, choice.candidates);
  metrics.set(tuning_key::kTrial, choice.trial);
  if (!choice.audit) return;
  metrics.set(tuning_key::kBestPlan, choice.audit->best_plan);
  metrics.set(tuning_key::kShareOfBest, choice.audit->share_of_best);
  metrics.set(tuning_key::kAllCandidates, choice.audit->candidates);
}

void write_profile_applies(bool applies, Result& row) {
  row.metrics.set(tuning_key::kApplies, applies);
}

std::vector<ProfileListing> take_profile_listings(std::vector<Result>& rows) {
  std::vector<ProfileListing> listings;
  for (Result& row : rows) {
    if (row.kind != ResultKind::kTune) continue;
    const std::optional<bool> applies = row.metrics.take(tuning_key::kApplies);
    if (!applies) continue;
    const TunedDevice device = tuned_device_of(row);
    // --anonymize makes all paths alike, so the path alone does not tell two profiles apart.
    if (listings.empty() || listings.back().path != row.source ||
        listings.back().device != device || listings.back().applies != *applies) {
      listings.push_back({row.source, device, *applies});
    }
    listings.back().shapes.push_back(take_tuned_shape(row));
  }
  return listings;
}

std::vector<ModelTuning> take_model_tunings(std::vector<Result>& rows) {
  std::vector<ModelTuning> tunings;
  for (Result& row : rows) {
    // A `start` row says that the runtime could not start, and belongs to no tuning.
    if (row.kind != ResultKind::kTune || row.test == FixedTest::kStart) continue;
    const TunedDevice device = tuned_device_of(row);
    if (tunings.empty() || tunings.back().device != device ||
        !tunings.back().cached_start.empty()) {
      tunings.push_back({row.model, device});
    }
    if (row.test == FixedTest::kCachedStart) {
      tunings.back().cached_start = row.id;
    } else {
      tunings.back().shapes.push_back(take_tuned_shape(row));
    }
  }
  return tunings;
}

}  // namespace dyno
