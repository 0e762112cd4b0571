#include "commands/kernels/kernel_bench.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/reporter.h"
#include "base/units.h"
#include "commands/probe/probe.h"
#include "measure/hang_limit.h"
#include "measure/machine_lock.h"
#include "stats/interleave.h"

namespace dyno {
namespace {

// Decode cases rotate through copies of their weights, so that each call reads from DRAM. The
// caches keep next to nothing of copies that add up to this multiple of their size.
constexpr int64_t kRotationToCacheRatio = 4;
constexpr int64_t kSmallestRotationBytes = 128 * kMebibyte;

// A shared machine's speed changes within tens of milliseconds, so a turn must be shorter than
// that.
constexpr double kTurnSeconds = 0.004;
// In each round, a case is timed for about this long on each runtime.
constexpr double kRoundSeconds = 0.032;
// With --quick and nothing to compare, a round is this long instead.
constexpr double kQuickRoundSeconds = 0.016;
// The warm-up before a turn wakes the threads and refills the caches. It also outlasts the spinning
// of the other runtime's threads.
constexpr double kWarmUpSeconds = 0.002;
// Calls longer than this skip the warm-up.
constexpr double kSelfWarmingCallSeconds = 0.025;
// A round has an even number of turns, so that the order is balanced, unless it is longer than
// this.
constexpr double kLongRoundSeconds = 0.1;
// In a call this long the first page faults are negligible, so the very first call is the sample.
constexpr double kVeryLongCallSeconds = 0.5;

// The deadline allows for this rate, because the reference dequantizes weights one at a time.
constexpr double kSlowestBytesPerSecond = 10e6;

}  // namespace

KernelBench::KernelBench(const KernelRequest& request, KernelPlan plan, const Machine& machine,
                         std::vector<KernelSubject> subjects, Invocation& invocation)
    : request_(request),
      plan_(std::move(plan)),
      machine_(machine),
      invocation_(invocation),
      subjects_(std::move(subjects)),
      series_(describe_subjects(), plan_.cases.size(), request.options),
      guard_(machine, request.options.cooldown_seconds, invocation) {}

SeriesTable::Subjects KernelBench::describe_subjects() const {
  std::vector<Baselines> baselines(subjects_.size());
  std::transform(subjects_.begin(), subjects_.end(), baselines.begin(),
                 std::mem_fn(&KernelSubject::baselines));
  return {baselines, [this](size_t position, size_t index) {
            return subjects_[position].row(index).is_running();
          }};
}

void KernelBench::set_up() {
  const MachineLock::Held held = invocation_.lock().hold();
  roofs_ = obtain_roofs(machine_, warnings_, invocation_);
  const int64_t wanted =
      std::max(kSmallestRotationBytes, kRotationToCacheRatio * machine_.cache_bytes);
  rotation_bytes_ = std::min(wanted, free_memory_bytes() / 4);
  if (rotation_bytes_ < kRotationToCacheRatio * machine_.cache_bytes) {
    warnings_.push_back(
        {WarningCode::kSmallBuffer,
         fmt::format("decode shapes rotate through only {}, beside {} of cache, so "
                     "they may look too fast. Free some memory.",
                     format_bytes(rotation_bytes_), format_bytes(machine_.cache_bytes))});
  }
  if (const auto warning = thread_warning(request_.threads, machine_)) {
    warnings_.push_back(*warning);
  }
  for (size_t index = 0; index < plan_.cases.size(); ++index) set_up_case(index);
  if (roofs_.cpu && std::any_of(plan_.cases.begin(), plan_.cases.end(), [](const PlannedCase& one) {
        return one.shape.rotates() || one.model;
      })) {
    sampler_.emplace(machine_, *roofs_.cpu, free_memory_bytes() / 2);
  }
}

void KernelBench::set_up_case(size_t index) {
  const PlannedCase& planned = plan_.cases[index];
  protocol::Prepare& preparation = preparations_.emplace_back(
      protocol::Prepare{planned.shape.name(), "", request_.threads, rotation_bytes_});
  StepStatus outcome;
  outcome.attempt([&] {
    // Each runtime holds the weights both as generated and repacked. The check needs a copy too.
    const double own = (planned.model ? 1 : 2) * planned.memory_bytes() +
                       static_cast<double>(planned.shape.rotates() ? rotation_bytes_ : 0);
    const double needed = own * static_cast<double>(subjects_.size()) + planned.memory_bytes();
    if (const int64_t free = free_memory_bytes();
        request_.check_memory && needed > static_cast<double>(free)) {
      throw Error(
          "with its check it needs {} of memory and {} is free. Use a smaller shape, or "
          "pass --no-memory-check.",
          format_bytes(static_cast<int64_t>(std::min(needed, 0x1p62))), format_bytes(free));
    }
    if (planned.model) preparation.model = planned.model->file().string();
  });
  // A case that cannot be set up is skipped, since its kernel is not at fault.
  if (!outcome.is_running()) outcome.status = Status::kSkipped;
  for (KernelSubject& subject : subjects_) {
    static_cast<StepStatus&>(subject.row(index)) = outcome;
  }
}

double KernelBench::allowed_seconds(const Work& work) const {
  return std::ceil(allowed_start_seconds(request_.options.budget_seconds) +
                   work.bytes / kSlowestBytesPerSecond +
                   (work.float_operations + work.integer_operations) / kSlowestOperationsPerSecond);
}

bool KernelBench::is_wanted(size_t index) const {
  for (size_t position = 0; position < subjects_.size(); ++position) {
    const KernelSubject::Row& row = subjects_[position].row(index);
    const bool is_planned =
        !out_of_time_ && std::ssize(row.microseconds) < series_.planned_rounds();
    if (row.is_running() && (is_planned || series_.wants_more(position, index))) return true;
  }
  return false;
}

bool KernelBench::wants_round() const {
  for (size_t index = 0; index < plan_.cases.size(); ++index) {
    if (is_wanted(index)) return true;
  }
  return false;
}

// All subjects get the same warm-up and the same number of turns, or their ratio would be biased.
KernelBench::TurnTimes KernelBench::take_turns(size_t index, const std::vector<size_t>& order) {
  const double allowed = allowed_seconds(plan_.cases[index].work());
  TurnTimes first_calls(subjects_.size());
  double shortest = HUGE_VAL;
  for (const size_t position : order) {
    KernelSubject& subject = subjects_[position];
    const double seconds = subject.prepare(index, preparations_[index], allowed);
    first_calls[position] = {seconds};
    if (subject.row(index).is_running()) shortest = std::min(shortest, seconds);
  }
  if (shortest >= kVeryLongCallSeconds) return first_calls;
  const protocol::Sample sample{kTurnSeconds,
                                shortest < kSelfWarmingCallSeconds ? kWarmUpSeconds : 0};
  const double round_seconds =
      request_.quick && order.size() == 1 ? kQuickRoundSeconds : kRoundSeconds;
  TurnTimes times(subjects_.size());
  double spent = 0;
  for (int turn = 0; spent < round_seconds || (turn % 2 == 1 && spent < kLongRoundSeconds);
       ++turn) {
    double longest = kTurnSeconds;
    interleave_round(order, turn, [&](size_t position) {
      times[position].push_back(subjects_[position].sample(index, sample, allowed));
      longest = std::max(longest, times[position].back());
    });
    spent += longest;
  }
  return times;
}

void KernelBench::measure(size_t index, const std::vector<size_t>& order) {
  TurnTimes times;
  const Disturbance disturbance = guard_.take([&] { times = take_turns(index, order); });
  for (const size_t position : order) {
    KernelSubject::Row& row = subjects_[position].row(index);
    if (disturbance) row.disturbance = disturbance;
    if (row.is_running()) row.microseconds.push_back(1e6 * median(times[position]));
  }
  // A round's ratio of speeds is the median of its turns' ratios.
  series_.add_round(index, [&](size_t position, std::optional<size_t> baseline) {
    std::vector<double> values = times[position];
    for (size_t turn = 0; baseline && turn < values.size(); ++turn) {
      values[turn] = times[*baseline][turn] / values[turn];
    }
    return median(values);
  });
}

void KernelBench::sample_bandwidth() {
  if (!sampler_ || !roofs_.cpu) return;
  std::optional<double> bandwidth;
  if (guard_.take([&] { bandwidth = sampler_.value().sample(); }) || !bandwidth) return;
  bandwidths_.push_back(*bandwidth);
  roofs_.cpu->bytes = median(bandwidths_);
}

void KernelBench::run_round(const RoundBudget& budget) {
  // The order alternates from round to round, and again from turn to turn within a round.
  std::vector<size_t> positions(subjects_.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::vector<size_t> order;
  interleave_round(positions, budget.rounds_done(),
                   [&](size_t position) { order.push_back(position); });
  for (size_t index = 0; index < plan_.cases.size(); ++index) {
    if (!is_wanted(index)) continue;
    invocation_.reporter().progress(fmt::format("{}, case {} of {}: {}", round_title(budget),
                                                index + 1, plan_.cases.size(),
                                                preparations_[index].name));
    measure(index, order);
  }
  for (const size_t position : order) subjects_[position].finish(allowed_seconds({}));
  sample_bandwidth();
}

// The runtimes take their turns together, so they share one budget.
void KernelBench::end_round(RoundBudget& budget) {
  const double spent = guard_.conditions().seconds;
  budget.end_round(spent);
  if (out_of_time_ || !budget.is_spent(spent)) return;
  out_of_time_ = true;
  for (size_t position = 0; position < subjects_.size(); ++position) series_.cut_short(position);
  if (budget.is_in_planned_rounds()) warnings_.push_back(budget_warning("the", budget));
}

void KernelBench::run(const std::function<void()>& on_results) {
  set_up();
  const std::optional<double> seconds = request_.options.budget_seconds;
  RoundBudget budget(series_.planned_rounds(),
                     {.planned_seconds = seconds, .total_seconds = seconds});
  while (wants_round()) {
    guard_.run([&] { run_round(budget); });
    end_round(budget);
    on_results();
  }
  sampler_.reset();
  invocation_.reporter().clear_progress();
}

}  // namespace dyno
