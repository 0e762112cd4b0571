#include "commands/bisect/bisect.h"

#include <algorithm>
#include <cmath>

#include "base/sha256.h"
#include "results/run.h"

namespace dyno::bisect {
namespace {

// A visit to a commit ends once its rounds give odds of e to this power, about 50 to 1.
constexpr double kDecisiveEvidence = 4;
constexpr int kMostRoundsOfVisit = 40;
// A commit that is still in doubt after this many rounds lies between the ends, and goes to the
// nearer.
constexpr size_t kMostRoundsOfCommit = 160;
constexpr double kForcedEvidence = 20;
constexpr int kMostConfirmations = 3;

// Rounds are used again only by a bisect that would take the same ones.
std::string journal_name(const BisectRequest& request, const ModelSource& source) {
  const Workload& work = request.workload;
  std::string identity = fmt::format(
      "{}\n{}\n{}\n{}\n{} {} {} {}", request.line.front().hash, request.line.back().hash,
      request.backend.text(), work.model.string(), source.model().weight_bytes(), work.threads,
      type_name(work.kv_type), request.options.threshold);
  for (const SpeedTest& test : work.tests()) {
    identity += fmt::format(" {}@{}", test.name(), test.depth);
  }
  return fmt::format("rounds-{}.jsonl", sha256_of(identity).substr(0, 16));
}

Workload with_only(Workload workload, const SpeedTest& test) {
  workload.prompt_sizes.clear();
  workload.generation_sizes.clear();
  (test.is_prefill() ? workload.prompt_sizes : workload.generation_sizes) = {test.tokens};
  workload.depths = {static_cast<int>(test.depth)};
  return workload;
}

}  // namespace

std::vector<double> Bisect::Step::speeds(size_t commit, size_t of_test) const {
  std::vector<double> all(rounds.size());
  std::transform(rounds.begin(), rounds.end(), all.begin(),
                 [&](const TimedRound& round) { return round.speeds.at(commit).at(of_test); });
  return all;
}

std::vector<double> Bisect::Step::ratios(size_t commit, size_t of_test) const {
  std::vector<double> all = speeds(commit, of_test);
  std::transform(all.begin(), all.end(), speeds(0, of_test).begin(), all.begin(), std::divides{});
  return all;
}

std::optional<double> Bisect::Step::bad_ratio() const {
  if (stage != BisectStage::kSearch || rounds.empty()) return std::nullopt;
  return median(ratios(2, test));
}

Bisect::Bisect(BisectRequest request, const Repository& repository, const ModelSource& source,
               const Machine& machine, Invocation& invocation)
    : request_(std::move(request)),
      repository_(repository),
      source_(source),
      invocation_(invocation),
      builds_(repository, request_.build_command, invocation),
      guard_(machine, request_.options.cooldown_seconds, invocation),
      timer_(builds_, request_.backend, source, request_.workload.kv_type, guard_, invocation),
      journal_(builds_.folder() / journal_name(request_, source)) {}

bool Bisect::add_round(Step& step, bool may_skip) {
  std::string title(name_of(step.stage));
  for (const Commit& commit : step.commits) title += " " + commit.hash;
  // The ends of a search have run before, so a failure of theirs says nothing of its commit.
  std::span<const Commit> skippable;
  if (may_skip) skippable = step.commits;
  if (step.stage == BisectStage::kSearch) skippable = skippable.subspan(1, 1);
  TimedRound round = journal_.take(title, [&] {
    return timer_.run(step.commits, request_.workload, static_cast<int>(step.rounds.size()),
                      skippable);
  });
  if (round.failure.empty()) {
    step.rounds.push_back(std::move(round));
    return true;
  }
  step.failure = round.failure;
  step.finding = BisectFinding::kSkipped;
  step.rounds.clear();
  return false;
}

Comparison Bisect::comparison_of(const Step& step, size_t test) const {
  const double threshold = request_.options.threshold;
  if (step.stage == BisectStage::kSearch) return compare_paired(step.ratios(1, test), threshold, 1);
  return SlowdownCheck(threshold, static_cast<int>(step.tests.size())).judge(step.ratios(1, test));
}

// Of several tests that are slower, the step is judged by the one whose interval is lowest.
const Bisect::Step& Bisect::check(BisectStage stage, const Commit& before, const Commit& after,
                                  bool may_skip) {
  Step& step = steps_.emplace_back(Step{stage, {before, after}, request_.workload.tests()});
  while (step.finding == BisectFinding::kUnsure &&
         !SlowdownCheck::is_last_look(step.rounds.size()) && add_round(step, may_skip)) {
    if (!SlowdownCheck::is_look(step.rounds.size())) continue;
    double lowest = HUGE_VAL;
    bool is_in_doubt = false;
    for (size_t test = 0; test < step.tests.size(); ++test) {
      const Comparison comparison = comparison_of(step, test);
      is_in_doubt |= comparison.verdict == Verdict::kInconclusive;
      if (!comparison.interval || comparison.interval->high >= lowest) continue;
      lowest = comparison.interval->high;
      step.test = test;
    }
    if (!is_in_doubt) step.finding = BisectFinding::kFast;
    if (lowest < 1) step.finding = BisectFinding::kSlow;
  }
  announce(step);
  return step;
}

double Bisect::weigh(Step& step, std::vector<double>& end_ratios) {
  std::vector<ThreeSpeeds> visit;
  const auto speeds_of = [](const TimedRound& round) {
    return ThreeSpeeds{round.speeds.at(0).at(0), round.speeds.at(1).at(0),
                       round.speeds.at(2).at(0)};
  };
  do {
    if (!add_round(step, /*may_skip=*/true)) return 0;
    visit.push_back(speeds_of(step.rounds.back()));
    end_ratios.push_back(visit.back().bad / visit.back().good);
  } while (visit.size() < kMostRoundsOfVisit &&
           std::abs(evidence_of_slowness(visit, end_ratios)) < kDecisiveEvidence);
  std::vector<ThreeSpeeds> all(step.rounds.size());
  std::transform(step.rounds.begin(), step.rounds.end(), all.begin(), speeds_of);
  const double evidence = evidence_of_slowness(all, end_ratios);
  step.finding = evidence > 0 ? BisectFinding::kSlow : BisectFinding::kFast;
  if (std::abs(evidence) < kDecisiveEvidence / 2) step.finding = BisectFinding::kUnsure;
  return all.size() < kMostRoundsOfCommit ? evidence : std::copysign(kForcedEvidence, evidence);
}

std::vector<Commit> Bisect::search(const std::vector<Commit>& line,
                                   std::vector<double> end_ratios) {
  NoisyBisection belief(line.size());
  std::map<size_t, Step*> visited;
  for (int attempt = 0; attempt < kMostConfirmations; ++attempt) {
    while (!belief.settled()) {
      const size_t commit = belief.next();
      Step*& step = visited[commit];
      if (step == nullptr) {
        step = &steps_.emplace_back(Step{BisectStage::kSearch,
                                         {line.front(), line[commit], line.back()},
                                         request_.workload.tests()});
      }
      // Commits that contradict each other after all their rounds show no single slowdown.
      if (step->rounds.size() >= kMostRoundsOfCommit) return {};
      belief.set_evidence(commit, weigh(*step, end_ratios));
      if (step->finding == BisectFinding::kSkipped) belief.skip(commit);
      announce(*step);
    }
    const auto [fast, slow] = belief.settled().value();
    if (check(BisectStage::kConfirmation, line[fast], line[slow]).finding != BisectFinding::kSlow) {
      belief.refute({fast, slow});
      continue;
    }
    if (slow > fast + 1) return {&line[fast + 1], &line[slow] + 1};
    const std::vector<Commit> inner = search_merged_branches(line[slow], line[fast]);
    return inner.empty() ? std::vector{line[slow]} : inner;
  }
  return {};
}

// A merge stays the answer if none of its branches became slower by itself.
std::vector<Commit> Bisect::search_merged_branches(const Commit& merge, const Commit& parent) {
  for (const std::vector<Commit>& branch : repository_.merged_lines(merge, parent)) {
    const Step& ends = check(BisectStage::kEnds, branch.front(), branch.back(), /*may_skip=*/true);
    if (ends.finding == BisectFinding::kSlow) return search(branch, ends.ratios(1, 0));
  }
  return {};
}

void Bisect::announce(const Step& step) const {
  const Commit& commit = step.commits[1];
  std::string text = commit.short_hash() + " is skipped, as it does not build or run.";
  if (step.stage == BisectStage::kEnds) {
    text = fmt::format("The branch from {} to {} is skipped, as one end does not build or run.",
                       step.commits[0].short_hash(), commit.short_hash());
  }
  if (!step.rounds.empty()) {
    const std::optional<double> bad = step.bad_ratio();
    text = fmt::format("{} is {}: {:.3f} of {}'s speed{} in {} rounds.", commit.short_hash(),
                       name_of(step.finding), median(step.ratios(1, step.test)),
                       step.commits[0].short_hash(), bad ? fmt::format(" (bad: {:.3f})", *bad) : "",
                       step.rounds.size());
  }
  invocation_.reporter().note(text);
  on_results_();
}

void Bisect::run(const std::function<void()>& on_results) {
  on_results_ = on_results;
  Reporter& reporter = invocation_.reporter();
  if (journal_.kept_rounds() > 0) {
    reporter.note(fmt::format("Going on from the {} rounds of an unfinished bisect.",
                              journal_.kept_rounds()));
  }
  const std::vector<Commit>& line = request_.line;
  const Step& ends = check(BisectStage::kEnds, line.front(), line.back());
  if (ends.finding == BisectFinding::kSlow) {
    request_.workload = with_only(request_.workload, ends.tests[ends.test]);
    suspects_ = search(line, ends.ratios(1, ends.test));
  }
  journal_.close();
  reporter.note(fmt::format("The builds are kept in {}; 'llm-dyno clean' removes them.",
                            builds_.folder().string()));
}

Result Bisect::result_of(const Step& step, size_t commit) const {
  const SpeedTest& test = step.tests[step.test];
  Result result{.kind = ResultKind::kBisect,
                .backend = request_.backend.kind,
                .label = step.commits[commit].short_hash(),
                .model = source_.name(),
                .test = test,
                .depth = test.depth,
                .status = step.failure.empty() ? Status::kOk : Status::kSkipped,
                .reason = step.failure,
                .unit = Unit::kTokensPerSecond,
                .samples = step.speeds(commit, step.test)};
  result.settings.set(setting_key::kBuildCommit, step.commits[commit].hash);
  result.settings.set(setting_key::kBuildCommand, request_.build_command);
  result.settings.set(setting_key::kCommand,
                      request_.backend.value.value_or(request_.backend.kind));
  if (step.rounds.empty()) return result;
  const TimedRound& last = step.rounds.back();
  result.device = last.device;
  result.settings.set(setting_key::kThreads, last.threads);
  result.settings.set(setting_key::kKvType, last.kv_type);
  if (last.is_remote) result.metrics.set(metric_key::kRemote, true);
  result.summarize();
  const auto disturbed =
      std::find_if(step.rounds.begin(), step.rounds.end(),
                   [](const TimedRound& round) { return round.disturbance.has_value(); });
  result.record_load(disturbed == step.rounds.end() ? Disturbance{} : disturbed->disturbance);
  return result;
}

// A step that has rounds gives a row for its baseline, and then one for its commit.
void Bisect::report(Run& run) const {
  std::vector<Result> results;
  for (const Step& step : steps_) {
    if (!step.rounds.empty()) results.push_back(result_of(step, 0));
    if (!step.rounds.empty() || !step.failure.empty()) results.push_back(result_of(step, 1));
  }
  run.set_results(std::move(results));
  run.comparisons.clear();
  run.bisection = {request_.line.front().hash, request_.line.back().hash, {}, suspects_};
  size_t row = 0;
  for (const Step& step : steps_) {
    if (!step.rounds.empty()) {
      run.comparisons.push_back(
          comparing(comparison_of(step, step.test), run.results[row], run.results[row + 1]));
      run.comparisons.back().confirmed =
          step.stage == BisectStage::kConfirmation && step.finding == BisectFinding::kSlow;
      ++row;
    } else if (step.failure.empty()) {
      continue;
    }
    run.bisection->steps.push_back(
        {step.stage, step.commits[1], step.finding, run.results[row++].id, step.bad_ratio()});
  }
}

}  // namespace dyno::bisect
