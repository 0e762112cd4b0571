#include "commands/tune/settings/search_report.h"

#include <fmt/format.h>

#include "base/text.h"
#include "commands/traffic/load.h"

namespace dyno {
namespace {

constexpr Key<double> kDraftAcceptance{"draft_acceptance"};

SearchOutcome outcome_without_trials(const SearchFacts& facts) {
  const SearchRequest& request = facts.request;
  SearchOutcome search{.model = facts.model,
                       .backend = request.backend.kind,
                       .label = request.backend.label,
                       .depth = request.depth,
                       .unit = Unit::kTokensPerSecond,
                       .cost = facts.cost,
                       .grid_cost = facts.grid_cost};
  const SpeedTest prefill{SpeedTest::Phase::kPrefill, request.prompt_tokens};
  const SpeedTest decode{SpeedTest::Phase::kDecode, request.generated_tokens};
  if (request.goal == Goal::kTurn) {
    search.test =
        TestName::parse(fmt::format("{} turn, {}", request.served.scenario->name(),
                                    traffic::Load::of_users(request.served.users).text()));
    search.unit = Unit::kMilliseconds;
  } else if (request.goal == Goal::kLatency) {
    search.test = TestName::parse(prefill.name() + "+" + decode.name());
    search.unit = Unit::kMilliseconds;
  } else {
    search.test = request.goal == Goal::kPrefill ? prefill : decode;
  }
  return search;
}

class SearchReport {
 public:
  SearchReport(const SearchFindings& findings, const SearchFacts& facts, const std::string& run_id)
      : findings_(findings),
        facts_(facts),
        run_id_(run_id),
        search_(outcome_without_trials(facts)) {}

  Result add_trial(const SettingsTrial& trial, const std::string& label, SearchStage stage) {
    Result result{.id = result_id(run_id_, results_.size() + 1),
                  .kind = ResultKind::kTune,
                  .backend = search_.backend,
                  .label = label,
                  .device = facts_.device,
                  .model = search_.model,
                  .test = search_.test,
                  .depth = search_.depth,
                  .settings = facts_.backend_settings,
                  // Settings that fail are merely ruled out, so they do not fail the run.
                  .status = trial.speed() > 0 ? Status::kOk : Status::kSkipped,
                  .reason = trial.failure.empty() ? "it was interrupted" : trial.failure,
                  .unit = search_.unit};
    if (facts_.is_remote) result.metrics.set(metric_key::kRemote, true);
    for (const auto& [key, value] : trial.settings) {
      const std::optional<int64_t> number = parse_integer(value);
      result.settings[key] = number ? Property(*number) : Property(value);
    }
    if (findings_.acceptance.contains(trial.settings)) {
      result.metrics.set(kDraftAcceptance, 100 * findings_.acceptance.at(trial.settings));
    }
    const int tokens = facts_.request.prompt_tokens + facts_.request.generated_tokens;
    for (const double speed : trial.speeds) {
      result.samples.push_back(is_time(result.unit) ? 1e3 / speed : tokens * speed);
    }
    if (result.status == Status::kOk) result.summarize();
    // The warnings are about the whole search, so one result is enough to carry them.
    if (results_.empty()) result.warnings = facts_.warnings;
    result.record_load(findings_.disturbance_in(stage));
    search_.trials.push_back({result.id, stage, describe_settings(trial.settings)});
    results_.push_back(result);
    return result;
  }

  void add_duel(const std::optional<HeadToHead>& match, const char* baseline_label,
                const char* candidate_label, SearchStage stage) {
    if (!match) return;
    const Result baseline = add_trial(match->baseline, baseline_label, stage);
    const Result candidate = add_trial(match->candidate, candidate_label, stage);
    if (const std::optional<Comparison> paired = match->comparison(findings_.threshold)) {
      comparisons_.push_back(comparing(*paired, baseline, candidate));
    }
  }

  void move_into(Run& run) {
    run.search = std::move(search_);
    run.comparisons = std::move(comparisons_);
    run.set_results(std::move(results_));
  }

 private:
  const SearchFindings& findings_;
  const SearchFacts& facts_;
  const std::string& run_id_;
  SearchOutcome search_;
  std::vector<Result> results_;
  std::vector<Comparison> comparisons_;
};

}  // namespace

void report_search(const SearchFindings& findings, const SearchFacts& facts, Run& run) {
  SearchReport report(findings, facts, run.id);
  report.add_duel(findings.confirmation, "defaults", "best", SearchStage::kConfirmation);
  report.add_duel(findings.audit, "grid-best", "chosen", SearchStage::kAudit);
  int place = 0;
  for (const SettingsTrial& trial : findings.trials) {
    report.add_trial(trial, fmt::format("trial-{}", ++place), SearchStage::kSearch);
  }
  report.move_into(run);
}

}  // namespace dyno
