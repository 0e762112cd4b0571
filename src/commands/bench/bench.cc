#include "commands/bench/bench.h"

#include <algorithm>
#include <cmath>

#include "backends/runtime/runtime_identity.h"
#include "base/error.h"
#include "base/reporter.h"
#include "stats/interleave.h"

namespace dyno {
namespace {

std::optional<double> budget_of(const BenchRequest& request) {
  const RoundOptions& options = request.options;
  const bool work_is_given = request.prompt_sizes || request.generation_sizes || options.rounds ||
                             request.depths != std::vector{0};
  return work_is_given ? options.budget_seconds
                       : options.budget_seconds.value_or(kDefaultBenchSeconds);
}

// Tests that could not be paused for a bandwidth reading of their own all share one. That is the
// reading of the turn's last test if it has one, and otherwise a new one.
void pair_remaining_tests(BandwidthSampler& sampler, Round& round) {
  const size_t tests = round.tokens_per_second.size();
  const auto last = round.paired_bandwidths.find(tests - 1);
  const std::optional<double> bandwidth =
      last == round.paired_bandwidths.end() ? sampler.sample() : last->second;
  for (size_t test = 0; bandwidth && test < tests; ++test) {
    round.paired_bandwidths.emplace(test, *bandwidth);
  }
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

Bench::Bench(const BenchRequest& request, const Machine& machine,
             std::vector<BenchSubject> subjects, Invocation& invocation)
    : request_(request),
      machine_(machine),
      invocation_(invocation),
      subjects_(std::move(subjects)),
      workload_(request.workload()),
      budget_seconds_(budget_of(request)),
      guard_(machine, request.options.cooldown_seconds, invocation) {
  workload_.machine_has_gpu = !machine.gpus.empty();
  if (workload_.tests().empty()) throw UsageError("-p 0 and -n 0 leave nothing to measure.");
  if (request_.thread_counts.empty()) request_.thread_counts = {machine.placement.default_threads};
  for (BenchSubject& subject : subjects_) {
    subject.workload = workload_;
    hang_limits_.try_emplace(subject.source, subject.source->header(), request.kv_type,
                             budget_seconds_);
  }
}

Round Bench::run_process(BenchSubject& subject, Workload workload, const std::string& stage) {
  workload.profiles = subject.profiles.value_or(workload.profiles);
  invocation_.reporter().progress(fmt::format("{}: {}", stage, subject.label));
  const auto precedent = subject.precedents.find(workload.threads);
  const Deadline deadline(hang_limits_.at(subject.source)
                              .seconds_for(workload, precedent == subject.precedents.end()
                                                         ? nullptr
                                                         : &precedent->second));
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

void Bench::take_turn(BenchSubject& subject, int threads, const std::string& stage) {
  Workload workload = subject.workload_at(threads);
  if (bandwidth_) {
    workload.sample_bandwidth = std::bind_front(&BandwidthSampler::sample, &*bandwidth_);
  }
  Round round;
  const Disturbance disturbance = guard_.take(
      [&] {
        round = run_process(subject, workload, stage);
        if (bandwidth_ && round.ran_on_local_cpu()) pair_remaining_tests(*bandwidth_, round);
      },
      subject.backend->workers());
  round.disturbance = disturbance;
  for (const auto& [test, spans] : round.timed_spans) {
    if (const auto power = power_.value().during(spans, round, subject.backend->workers())) {
      round.power[test] = *power;
    }
  }
  subject.spent_seconds += subject.precedents.at(threads).seconds;
  subject.rounds_by_threads[threads].push_back(std::move(round));
}

bool Bench::wants_round(const RoundBudget& budget) const {
  for (size_t index = 0; index < subjects_.size(); ++index) {
    const BenchSubject& subject = subjects_[index];
    const bool is_planned = budget.is_in_planned_rounds() && !subject.is_out_of_time;
    if (subject.is_running() && (is_planned || series_.value().wants_more(index))) return true;
  }
  return false;
}

void Bench::run_round(const RoundBudget& budget, const std::function<void()>& on_results) {
  struct Turn {
    size_t subject;
    int threads;
  };
  std::vector<Turn> turns;
  for (const int threads : request_.thread_counts) {
    for (size_t index = 0; index < subjects_.size(); ++index) turns.push_back({index, threads});
  }
  const std::string stage = round_title(budget);
  interleave_round(turns, budget.rounds_done(), [&](const Turn& turn) {
    BenchSubject& subject = subjects_[turn.subject];
    if (subject.is_out_of_time && !series_.value().wants_more(turn.subject)) return;
    subject.attempt([&] { take_turn(subject, turn.threads, stage); });
    announce_failures(subjects_, invocation_.reporter());
    on_results();
  });
  series_.value().add_round(budget.rounds_done());
}

void Bench::end_round(RoundBudget& budget) {
  double max_spent = 0;
  for (const BenchSubject& subject : subjects_) {
    if (subject.is_running()) max_spent = std::max(max_spent, subject.spent_seconds);
  }
  budget.end_round(max_spent);
  for (size_t index = 0; index < subjects_.size(); ++index) {
    BenchSubject& subject = subjects_[index];
    if (subject.is_out_of_time || !budget.is_spent(subject.spent_seconds)) continue;
    // The default budget yields a little to a verdict. One that the user gave never does.
    if (!request_.options.budget_seconds &&
        budget.is_worth_overrunning(subject.spent_seconds,
                                    series_.value().min_rounds_for_verdict(index))) {
      continue;
    }
    subject.is_out_of_time = true;
    series_.value().cut_short(index);
    if (budget.is_in_planned_rounds()) {
      subject.warnings.push_back(budget_warning(subject.label + "'s", budget));
    }
  }
}

void Bench::run(const std::function<void()>& on_results) {
  set_up();
  const RoundOptions& options = request_.options;
  // The default budget never cuts short a verdict or a precision that the user asked for.
  const bool ignores_default = options.asks_for_verdict() || options.precision;
  RoundBudget budget(series_.value().planned_rounds(),
                     {.planned_seconds = ignores_default ? options.budget_seconds : budget_seconds_,
                      .total_seconds = options.budget_seconds});
  while (wants_round(budget)) {
    guard_.run([&] { run_round(budget, on_results); });
    end_round(budget);
  }
  bandwidth_.reset();
  Workload evaluated = workload_;
  evaluated.threads = request_.thread_counts.front();
  evaluations_ = evaluate(request_.evaluation, subjects_, evaluated, invocation_);
  invocation_.reporter().clear_progress();
}

}  // namespace dyno
