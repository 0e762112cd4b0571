#include "runner/bench.h"

#include <algorithm>
#include <cmath>

#include "analysis/memory_check.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/units.h"
#include "runner/machine_lock.h"
#include "runner/probe.h"

namespace dyno {
namespace {

constexpr int kDefaultRounds = 6;  // The fewest that give a 95% interval.
constexpr double kDefaultBudgetSeconds = 20;

// Rather than wait this long for a backend that may hang, learn its pace from a pilot first.
constexpr double kLongestBlindWaitSeconds = 300;

std::optional<double> budget_of(const BenchRequest& request) {
  const bool work_is_given = request.prompt_sizes || request.generation_sizes || request.rounds ||
                             request.depths != std::vector{0};
  return work_is_given ? request.budget_seconds
                       : request.budget_seconds.value_or(kDefaultBudgetSeconds);
}

}  // namespace

Bench::Bench(const BenchRequest& request, const ModelSource& source, const Machine& machine,
             std::vector<Contender> contenders)
    : request_(request),
      source_(source),
      machine_(machine),
      contenders_(std::move(contenders)),
      workload_{
          .kv_type = request.kv_type,
          .prompt_sizes = request.prompt_sizes.value_or(std::vector{kFullPromptTokens}),
          .generation_sizes = request.generation_sizes.value_or(std::vector{kFullGeneratedTokens}),
          .depths = request.depths},
      rounds_(request.rounds.value_or(kDefaultRounds)),
      hang_limit_(source.model(), request.kv_type, budget_of(request)),
      context_{source.name(), source.model(), std::nullopt, {}} {
  if (workload_.tests().empty()) throw UsageError("-p 0 and -n 0 leave nothing to measure.");
  if (request_.thread_counts.empty()) request_.thread_counts = {machine.placement.default_threads};
  request_.budget_seconds = budget_of(request);
}

Workload Bench::workload_at(int threads) const {
  Workload workload = workload_;
  workload.threads = threads;
  return workload;
}

bool Bench::any_running() const {
  return std::any_of(contenders_.begin(), contenders_.end(), std::mem_fn(&Contender::is_running));
}

bool Bench::any_failed() const {
  return std::any_of(contenders_.begin(), contenders_.end(),
                     std::mem_fn(&Contender::counts_as_failure));
}

void Bench::prepare_backends() {
  const auto shortfall = [&](int64_t elsewhere_bytes) {
    return memory_shortfall(source_.model(), workload_.kv_type, workload_.context(),
                            free_memory_bytes() + elsewhere_bytes);
  };
  for (Contender& contender : contenders_) {
    contender.attempt([&] {
      show_progress(fmt::format("Checking {}", contender.label));
      const Deadline deadline(hang_limit_.start_seconds());
      contender.backend->prepare(deadline);
      if (!request_.check_memory || shortfall(0).empty()) return;
      const std::string reason = shortfall(contender.backend->memory_elsewhere_bytes(deadline));
      if (!reason.empty()) throw Error("{}", reason);
    });
  }
}

// Under the lock: another run's model would distort the memory check, and this would disturb it.
void Bench::set_up() {
  const MachineLock lock;
  prepare_backends();
  if (!any_running()) return;
  workload_.model = source_.file();
  find_roofs();
  // Otherwise the first backend alone would pay for the disk.
  show_progress("Reading the model into the file cache");
  if (source_.model().weight_bytes() < free_memory_bytes()) {
    GgufModel(workload_.model).read_through();
  }

  const bool sizes_may_shrink =
      request_.budget_seconds && !(request_.prompt_sizes && request_.generation_sizes);
  if (sizes_may_shrink) {
    workload_ =
        fit_to_budget(workload_, !request_.prompt_sizes, !request_.generation_sizes, run_pilots());
  } else if (!request_.budget_seconds &&
             hang_limit_.seconds_for(workload_) > kLongestBlindWaitSeconds) {
    run_pilots();
  }
}

void Bench::find_roofs() {
  try {
    const std::vector<Result> probed =
        obtain_fingerprint(machine_, /*force=*/false).fingerprint.results;
    context_.roofs = roofs_from_probe(probed, machine_.cache_bytes);
    context_.warnings = probed.front().warnings;
  } catch (const Error& failure) {
    context_.warnings.push_back(
        {"no-ceiling",
         fmt::format("there is no ceiling, because the probe failed: {}", failure.what())});
  }
}

Round Bench::run_process(Contender& contender, const Workload& workload, const std::string& stage) {
  show_progress(fmt::format("{}: {}", stage, contender.label));
  const auto precedent = contender.precedents.find(workload.threads);
  const Deadline deadline(hang_limit_.seconds_for(
      workload, precedent == contender.precedents.end() ? nullptr : &precedent->second));
  const Stopwatch stopwatch;
  Round round;
  try {
    round = contender.backend->run_round(workload, deadline);
  } catch (const Timeout& failure) {
    throw Timeout("it hangs, or needs a larger --max-secs: it {}", failure.what());
  }
  contender.spent_seconds += stopwatch.seconds();
  contender.precedents[workload.threads] = {workload, stopwatch.seconds()};
  for (const double speed : round.tokens_per_second) {
    if (!(speed > 0 && std::isfinite(speed))) throw Error("reported a speed of {} tok/s", speed);
  }
  return round;
}

std::vector<Pace> Bench::run_pilots() {
  std::vector<Pace> paces;
  for (Contender& contender : contenders_) {
    contender.attempt([&] {
      Pace pace;
      for (const int threads : request_.thread_counts) {
        const Workload pilot = pilot_of(workload_at(threads));
        const double spent_before = contender.spent_seconds;
        const Round round = run_process(contender, pilot, "Pilot run");
        pace.add_pilot(pilot, round, contender.spent_seconds - spent_before);
      }
      pace.round_budget_seconds =
          (request_.budget_seconds.value_or(HUGE_VAL) - contender.spent_seconds) / rounds_;
      paces.push_back(pace);
    });
  }
  return paces;
}

// All backends stop together, so that they have the same rounds.
bool Bench::budget_is_spent() const {
  return std::any_of(contenders_.begin(), contenders_.end(), [&](const Contender& contender) {
    return contender.is_running() &&
           contender.spent_seconds >= request_.budget_seconds.value_or(HUGE_VAL);
  });
}

void Bench::run(const std::function<void()>& on_results) {
  set_up();
  std::vector<std::pair<Contender*, int>> order;
  for (const int threads : request_.thread_counts) {
    for (Contender& contender : contenders_) order.emplace_back(&contender, threads);
  }
  for (int round = 0; round < rounds_ && any_running(); ++round) {
    if (round > 0 && budget_is_spent()) {
      context_.warnings.push_back(
          {"budget-spent",
           fmt::format(
               "the budget of {} s ran out after {} of {} rounds. Raise --max-secs for the rest.",
               *request_.budget_seconds, round, rounds_)});
      break;
    }
    const MachineLock lock;
    const std::string stage = fmt::format("Round {} of {}", round + 1, rounds_);
    for (const auto& turn : order) {
      Contender& contender = *turn.first;
      contender.attempt([&] {
        Round samples = run_process(contender, workload_at(turn.second), stage);
        contender.rounds_by_threads[turn.second].push_back(std::move(samples));
      });
      on_results();
    }
    // A B, B A, A B: a drift in the machine's speed then falls on all alike.
    std::reverse(order.begin(), order.end());
  }
  clear_progress();
}

std::vector<Result> Bench::results() const {
  std::vector<Result> all;
  for (const int threads : request_.thread_counts) {
    ResultContext context = context_;
    if (threads > machine_.placement.most_threads) {
      context.warnings.push_back(
          {"too-many-threads",
           fmt::format("{} threads take turns on the {} CPUs that this process may use. Lower -t.",
                       threads, machine_.placement.most_threads)});
    }
    for (const Contender& contender : contenders_) {
      const std::vector<Result> own = results_of(contender, workload_at(threads), context);
      all.insert(all.end(), own.begin(), own.end());
    }
  }
  return all;
}

}  // namespace dyno
