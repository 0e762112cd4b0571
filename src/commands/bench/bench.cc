#include "commands/bench/bench.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/advice.h"
#include "analysis/memory_check.h"
#include "backends/runtime/runtime_backend.h"
#include "backends/runtime/runtime_identity.h"
#include "backends/runtime/runtime_tuning.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/units.h"
#include "commands/probe/probe.h"
#include "measure/machine_lock.h"

namespace dyno {
namespace {

constexpr double kDefaultBudgetSeconds = 20;

// Rather than wait this long for a backend that may hang, learn its pace from a pilot first.
constexpr double kLongestBlindWaitSeconds = 300;

std::optional<double> budget_of(const BenchRequest& request) {
  const RoundOptions& options = request.options;
  const bool work_is_given = request.prompt_sizes || request.generation_sizes || options.rounds ||
                             request.depths != std::vector{0};
  return work_is_given ? options.budget_seconds
                       : options.budget_seconds.value_or(kDefaultBudgetSeconds);
}

// Of the tests that have a speed in every round.
void add_times_by_test(const std::vector<Round>& rounds, std::vector<std::vector<double>>& times) {
  for (size_t test = 0; test < rounds.front().tokens_per_second.size(); ++test) {
    std::vector<double> own;
    for (const Round& round : rounds) {
      if (const std::optional<double>& speed = round.tokens_per_second[test]) {
        own.push_back(1 / *speed);
      }
    }
    if (own.size() == rounds.size()) times.push_back(own);
  }
}

// The tests that could not be paused share one reading. Decode is a turn's last, and so the
// nearest.
void pair_remaining_tests(BandwidthSampler& sampler, Round& round) {
  const size_t tests = round.tokens_per_second.size();
  const auto last = round.paired_bandwidths.find(tests - 1);
  const std::optional<double> bandwidth =
      last == round.paired_bandwidths.end() ? sampler.sample() : last->second;
  for (size_t test = 0; bandwidth && test < tests; ++test) {
    round.paired_bandwidths.emplace(test, *bandwidth);
  }
}

// What an evaluation found goes on that backend's speeds too.
void add_evaluations(const std::vector<Result>& evaluations, std::vector<Result>& results) {
  for (const Result& evaluation : evaluations) {
    for (Result& result : results) {
      if (result.label != evaluation.label || result.unit != Unit::kTokensPerSecond) continue;
      result.warnings.insert(result.warnings.end(), evaluation.warnings.begin(),
                             evaluation.warnings.end());
    }
    results.push_back(evaluation);
  }
}

// A change to a kernel ends its profile, and the plans that are lost could pass for the change.
std::optional<Warning> uneven_tuning_warning(const std::vector<BenchSubject>& subjects) {
  std::set<std::string> counts;
  for (const BenchSubject& subject : subjects) {
    if (subject.backend->kind() != "cpu" || subject.rounds_by_threads.empty()) continue;
    counts.insert(
        subject.rounds_by_threads.begin()->second.back().settings.text(setting_key::kTunedPlans));
  }
  if (subjects.front().role != Role::kSavedBaseline || counts.size() < 2) return std::nullopt;
  return Warning{WarningCode::kUnevenTuning,
                 "the baseline and this build have different numbers of tuned plans. To compare "
                 "the code alone, pass --tuning disabled; or tune before each side's run."};
}

}  // namespace

Workload BenchRequest::workload() const {
  return {.kv_type = kv_type,
          .prompt_sizes = prompt_sizes.value_or(std::vector{kFullPromptTokens}),
          .generation_sizes = generation_sizes.value_or(std::vector{kFullGeneratedTokens}),
          .depths = depths,
          .parallels = parallels,
          .lora = lora,
          .profiles = profiles,
          .profile = profile};
}

Bench::Bench(const BenchRequest& request, const ModelSource& source, const Machine& machine,
             std::vector<BenchSubject> subjects)
    : request_(request),
      source_(source),
      machine_(machine),
      subjects_(std::move(subjects)),
      workload_(request.workload()),
      budget_seconds_(budget_of(request)),
      hang_limit_(source.header(), request.kv_type, budget_seconds_),
      context_{source.name(), source.header(), {}, {}},
      guard_(machine, request.options.cooldown_seconds) {
  workload_.machine_has_gpu = !machine.gpus.empty();
  if (workload_.tests().empty()) throw UsageError("-p 0 and -n 0 leave nothing to measure.");
  if (request_.thread_counts.empty()) request_.thread_counts = {machine.placement.default_threads};
  for (BenchSubject& subject : subjects_) subject.workload = workload_;
}

bool Bench::any_running() const {
  return std::any_of(subjects_.begin(), subjects_.end(), std::mem_fn(&BenchSubject::is_running));
}

bool Bench::any_failed(const Run& run) const {
  const auto has_speed = [](const Result& result) {
    return result.unit == Unit::kTokensPerSecond && result.value;
  };
  return std::any_of(subjects_.begin(), subjects_.end(),
                     std::mem_fn(&BenchSubject::counts_as_failure)) ||
         std::any_of(run.results.begin(), run.results.end(), std::mem_fn(&Result::is_failure)) ||
         std::none_of(run.results.begin(), run.results.end(), has_speed);
}

void Bench::prepare_backends() {
  const auto shortfall = [&](int64_t elsewhere_bytes) {
    return memory_shortfall(source_.model(), workload_.kv_type,
                            int64_t{workload_.context()} * workload_.sequences(),
                            free_memory_bytes() + elsewhere_bytes);
  };
  for (BenchSubject& subject : subjects_) {
    subject.attempt([&] {
      show_progress(fmt::format("Checking {}", subject.label));
      const Deadline deadline(hang_limit_.start_seconds());
      subject.backend->prepare(source_, deadline);
      if (subject.backend->is_server()) return;
      source_.model();  // Without a file, this says why.
      if (!request_.check_memory || shortfall(0).empty()) return;
      const std::string reason = shortfall(subject.backend->memory_elsewhere_bytes(deadline));
      if (!reason.empty()) throw Error("{}", reason);
    });
  }
}

// Under the lock: another run's model would distort the memory check, and this would disturb it.
void Bench::set_up() {
  const MachineLock lock;
  prepare_backends();
  rows_.emplace(subjects_, request_.thread_counts, workload_.tests().size(), request_.options);
  if (!any_running()) return;
  if (source_.header() != nullptr) context_.roofs = obtain_roofs(machine_, context_.warnings);
  const auto reads_file = [](const BenchSubject& subject) {
    return subject.is_running() && !subject.backend->is_server();
  };
  if (std::any_of(subjects_.begin(), subjects_.end(), reads_file)) {
    workload_.model = source_.file();
    for (BenchSubject& subject : subjects_) subject.workload = workload_;
    // Otherwise the first backend alone would pay for the disk.
    show_progress("Reading the model into the file cache");
    if (source_.model().weight_bytes() < free_memory_bytes()) {
      GgufModel(workload_.model).read_through();
    }
  }

  const bool sizes_may_shrink =
      budget_seconds_ && !(request_.prompt_sizes && request_.generation_sizes);
  if (sizes_may_shrink) {
    fit_tests_to_budget();
  } else if (!budget_seconds_ && hang_limit_.seconds_for(workload_) > kLongestBlindWaitSeconds) {
    run_pilots();
  }
  if (request_.tunes_at_startup) tune_missing_plans();
  start_bandwidth_sampler();
}

void Bench::fit_tests_to_budget() {
  const auto piloted = run_pilots();
  // Backends whose verdict was asked for must run the same tests, so each is placed in a tier by
  // the pace of the one before it.
  std::vector<Pace> placing;
  for (const auto& [subject, pace] : piloted) {
    const bool follows = request_.options.gates || subject->backend->uses_plugin();
    placing.push_back(follows && !placing.empty() ? placing.back() : pace);
  }
  for (const std::vector<size_t>& tier : speed_tiers(workload_, placing)) {
    std::vector<Pace> paces(tier.size());
    std::transform(tier.begin(), tier.end(), paces.begin(),
                   [&](size_t index) { return piloted[index].second; });
    const Workload fitted =
        fit_to_budget(workload_, !request_.prompt_sizes, !request_.generation_sizes, paces);
    for (const size_t index : tier) piloted[index].first->workload = fitted;
  }
  rows_.emplace(subjects_, request_.thread_counts, workload_.tests().size(), request_.options);
}

void Bench::start_bandwidth_sampler() {
  const std::optional<Roofs>& roofs = context_.roofs.cpu;
  if (!roofs) return;
  const CostModel cost(*context_.model, workload_.kv_type);
  const std::vector<SpeedTest> tests = workload_.tests();
  if (std::none_of(tests.begin(), tests.end(), [&](const SpeedTest& test) {
        return may_be_bandwidth_bound(test, cost, *roofs);
      })) {
    return;
  }
  bandwidth_.emplace(machine_, *roofs,
                     context_.model->weight_bytes() +
                         workload_.sequences() * cost.cache_bytes(workload_.context()));
  bandwidth_->sample(0);  // Its buffer is filled now, and not in the middle of a test.
}

// In a process of its own, so that no round's time or memory holds any of it.
void Bench::tune_missing_plans() {
  for (BenchSubject& subject : subjects_) {
    subject.attempt([&] {
      const std::optional<Runtime> tuner = subject.backend->tuning_runtime();
      for (const int threads : request_.thread_counts) {
        Workload workload = subject.workload_at(threads);
        workload.profiles = subject.profiles.value_or(workload.profiles);
        if (!tuner || workload.profiles.empty()) continue;
        tune_at_startup(*tuner, tuning_of(workload, kStartupBudgetSeconds));
      }
    });
  }
}

Round Bench::run_process(BenchSubject& subject, Workload workload, const std::string& stage) {
  workload.profiles = subject.profiles.value_or(workload.profiles);
  show_progress(fmt::format("{}: {}", stage, subject.label));
  const auto precedent = subject.precedents.find(workload.threads);
  const Deadline deadline(hang_limit_.seconds_for(
      workload, precedent == subject.precedents.end() ? nullptr : &precedent->second));
  const Stopwatch stopwatch;
  Round round;
  try {
    round = subject.backend->run_round(workload, deadline);
  } catch (const Timeout& failure) {
    // Spinning threads that must share a CPU can slow an engine a hundredfold.
    if (const Disturbance busy = guard_.wait_until_quiet()) {
      throw Timeout("the machine was too busy for it to finish in time. Meanwhile, {}",
                    busy->message);
    }
    throw Timeout("it hangs, or needs a larger --max-secs: it {}", failure.what());
  }
  subject.precedents[workload.threads] = {workload, stopwatch.seconds()};
  for (const std::optional<double>& speed : round.tokens_per_second) {
    if (speed && !(*speed > 0 && std::isfinite(*speed))) {
      throw Error("reported a speed of {} tok/s", *speed);
    }
  }
  if (const auto earlier = subject.rounds_by_threads.begin();
      earlier != subject.rounds_by_threads.end()) {
    require_same_build(earlier->second.front().loaded, round.loaded);
  }
  return round;
}

std::vector<std::pair<BenchSubject*, Pace>> Bench::run_pilots() {
  double budget = budget_seconds_.value_or(HUGE_VAL);
  // The time beyond the default is for more rounds, not for longer ones.
  if (request_.options.precision) budget = std::min(budget, kDefaultBudgetSeconds);
  std::vector<std::pair<BenchSubject*, Pace>> paces;
  for (BenchSubject& subject : subjects_) {
    subject.attempt([&] {
      Pace pace;
      if (subject.backend->is_server()) pace.fewest_prompt_tokens = kFewestServedPromptTokens;
      pace.runs_profiles = is_our_engine(subject.backend->kind());
      for (const int threads : request_.thread_counts) {
        const Workload pilot = pilot_of(subject.workload_at(threads));
        const Round round = run_process(subject, pilot, "Pilot run");
        const double seconds = subject.precedents.at(threads).seconds;
        subject.spent_seconds += seconds;
        pace.add_pilot(pilot, round, seconds);
      }
      pace.round_budget_seconds = (budget - subject.spent_seconds) / rows_->planned_rounds();
      paces.emplace_back(&subject, pace);
    });
  }
  return paces;
}

// A backend that spends its budget on the planned rounds stops alone. Extra rounds end for all.
void Bench::check_time(int round) {
  const RoundOptions& options = request_.options;
  const int planned_rounds = rows_->planned_rounds();
  // A verdict or a precision that was asked for counts for more than the default budget.
  const std::optional<double> budget =
      options.gates || options.precision ? options.budget_seconds : budget_seconds_;
  double most_spent = 0;
  for (const BenchSubject& subject : subjects_) {
    if (subject.is_running()) most_spent = std::max(most_spent, subject.spent_seconds);
  }
  if (round <= planned_rounds) planned_seconds_ = most_spent;
  const bool is_planned = round < planned_rounds;
  const double limit =
      is_planned ? budget.value_or(HUGE_VAL) : options.refining_seconds(planned_seconds_);
  for (BenchSubject& subject : subjects_) {
    if (subject.is_out_of_time || (is_planned ? subject.spent_seconds : most_spent) < limit) {
      continue;
    }
    subject.is_out_of_time = true;
    rows_->cut_short(subject);
    if (!is_planned) continue;
    subject.warnings.push_back(budget_warning(subject.label + "'s", limit, round, planned_rounds));
  }
}

bool Bench::wants_round(int round) const {
  return std::any_of(subjects_.begin(), subjects_.end(), [&](const BenchSubject& subject) {
    const bool is_planned = round < rows_->planned_rounds() && !subject.is_out_of_time;
    return subject.is_running() && (is_planned || rows_->want_more_of(subject));
  });
}

void Bench::take_turn(BenchSubject& subject, int threads, const std::string& stage) {
  Workload workload = subject.workload_at(threads);
  if (bandwidth_) {
    workload.sample_bandwidth = std::bind_front(&BandwidthSampler::sample, &*bandwidth_);
  }
  Round round;
  const Disturbance disturbance = guard_.take(
      [&] {
        round = run_process(subject, workload, stage);
        if (bandwidth_ && round.on_local_cpu) pair_remaining_tests(*bandwidth_, round);
      },
      subject.backend->workers());
  round.disturbance = disturbance;
  subject.spent_seconds += subject.precedents.at(threads).seconds;
  subject.rounds_by_threads[threads].push_back(std::move(round));
}

void Bench::run_round(int round, const std::function<void()>& on_results) {
  std::vector<std::pair<BenchSubject*, int>> order;
  for (const int threads : request_.thread_counts) {
    for (BenchSubject& subject : subjects_) order.emplace_back(&subject, threads);
  }
  // A B, B A, A B: a drift in the machine's speed then falls on all alike.
  if (round % 2 == 1) std::reverse(order.begin(), order.end());
  const std::string stage = round_title(round, rows_->planned_rounds());
  for (const auto& turn : order) {
    BenchSubject& subject = *turn.first;
    if (subject.is_out_of_time && !rows_->want_more_of(subject)) continue;
    subject.attempt([&] { take_turn(subject, turn.second, stage); });
    on_results();
  }
  rows_->add_round(round);
}

void Bench::run(const std::function<void()>& on_results) {
  set_up();
  for (int round = 0; wants_round(round);) {
    guard_.run([&] { run_round(round, on_results); });
    check_time(++round);
  }
  bandwidth_.reset();
  evaluations_ = evaluate(request_.evaluation, subjects_, source_,
                          subjects_.front().workload_at(request_.thread_counts.front()));
  clear_progress();
}

std::vector<Warning> Bench::run_warnings() const {
  std::vector<std::vector<double>> times;
  for (const BenchSubject& subject : subjects_) {
    for (const auto& [threads, rounds] : subject.rounds_by_threads) {
      if (subject.is_running()) add_times_by_test(rounds, times);
    }
  }
  std::vector<Warning> warnings = disturbance_warnings(guard_.conditions());
  if (const auto uneven = uneven_tuning_warning(subjects_)) warnings.push_back(*uneven);
  if (const auto drift = drift_warning(times)) warnings.push_back(*drift);
  return warnings;
}

void Bench::report(Run& run) const {
  std::vector<Result> all;
  std::map<std::pair<const BenchSubject*, int>, size_t> first_positions;
  const std::vector<Warning> warnings = run_warnings();
  for (const int threads : request_.thread_counts) {
    ResultContext context = context_;
    context.warnings.insert(context.warnings.end(), warnings.begin(), warnings.end());
    if (const auto warning = thread_warning(threads, machine_)) {
      context.warnings.push_back(*warning);
    }
    for (const BenchSubject& subject : subjects_) {
      first_positions[{&subject, threads}] = all.size();
      const std::vector<Result> own = results_of(subject, subject.workload_at(threads), context);
      all.insert(all.end(), own.begin(), own.end());
      const auto rounds = subject.rounds_by_threads.find(threads);
      if (rounds != subject.rounds_by_threads.end() && !rounds->second.front().loaded.empty()) {
        run.loaded[subject.label] = rounds->second.front().loaded;
      }
    }
  }
  add_evaluations(evaluations_, all);
  run.set_results(std::move(all));
  run.advice = advise(run);
  if (!rows_) return;
  run.comparisons =
      rows_->judge([&](const BenchSubject& subject, int threads, size_t test) -> Result& {
        return run.results.at(first_positions.at({&subject, threads}) + test);
      });
  for (Comparison& comparison : run.comparisons) {
    if (!run.find_result(comparison.candidate)->has_warning(WarningCode::kGarbage) &&
        !run.find_result(comparison.baseline)->has_warning(WarningCode::kGarbage)) {
      continue;
    }
    if (comparison.confirmed) continue;
    comparison.verdict = Verdict::kInconclusive;
    comparison.reason = "one side's answers are garbage, so its speed means nothing.";
  }
}

}  // namespace dyno
