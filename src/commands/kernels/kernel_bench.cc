#include "commands/kernels/kernel_bench.h"

#include <algorithm>
#include <cmath>

#include "base/progress.h"
#include "base/units.h"
#include "commands/probe/probe.h"
#include "measure/hang_limit.h"
#include "measure/machine_lock.h"

namespace dyno {
namespace {

// A cache may keep part of what does not fit, but next to nothing of four times its size.
constexpr int64_t kRotationToCacheRatio = 4;
constexpr int64_t kSmallestRotationBytes = 128 * kMebibyte;

// A shared machine's speed changes within tens of milliseconds, so turns must be shorter.
constexpr double kTurnSeconds = 0.004;
constexpr double kQuickRoundSeconds = 0.016;
constexpr double kRoundSeconds = 0.032;
// Wakes the threads and refills the caches, and outlasts the spinning of the other runtime's.
constexpr double kWarmUpSeconds = 0.002;
// A call longer than the first needs no warm-up, and one longer than the second has a round to
// itself. Beside the third even first touches of memory cost nothing, so the first call counts.
constexpr double kSelfWarmingCallSeconds = 0.025;
constexpr double kLongCallSeconds = 0.1;
constexpr double kVeryLongCallSeconds = 0.5;

constexpr double kSlowestBytesPerSecond = 10e6;  // The reference unpacks them one by one.

}  // namespace

KernelBench::KernelBench(const KernelRequest& request, KernelPlan plan, const Machine& machine,
                         std::vector<KernelSubject> subjects)
    : request_(request),
      plan_(std::move(plan)),
      machine_(machine),
      rule_(request.options.rule(static_cast<int>((subjects.size() - 1) * plan_.cases.size()))),
      subjects_(std::move(subjects)),
      guard_(machine, request.options.cooldown_seconds) {
  std::map<size_t, Series> by_subject;
  for (size_t position = subjects_.size() > 1 ? 1 : 0; position < subjects_.size(); ++position) {
    SamplingRule own = rule_;
    // Another engine that is slower is no regression.
    own.confirms = request.options.gates && subjects_[position].kind() == subjects_.front().kind();
    by_subject.emplace(position, Series(own));
  }
  series_.resize(plan_.cases.size(), by_subject);
}

void KernelBench::set_up() {
  const MachineLock lock;
  roofs_ = obtain_roofs(machine_, warnings_);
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
  StepStatus step_status;
  step_status.attempt([&] {
    // Each runtime holds the data as drawn and as packed, and the check needs a copy too.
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
  if (!step_status.is_running())
    step_status.status = Status::kSkipped;  // The kernel is not at fault.
  for (KernelSubject& subject : subjects_) {
    static_cast<StepStatus&>(subject.row(index)) = step_status;
  }
}

double KernelBench::allowed_seconds(const Work& work) const {
  return std::ceil(allowed_start_seconds(request_.options.budget_seconds) +
                   work.bytes / kSlowestBytesPerSecond +
                   (work.float_operations + work.integer_operations) / kSlowestOperationsPerSecond);
}

bool KernelBench::is_wanted(size_t index) const {
  for (const auto& [position, series] : series_[index]) {
    if (both_run(position, index) && series.wants_more()) return true;
  }
  return !out_of_time_ &&
         std::any_of(subjects_.begin(), subjects_.end(), [&](const KernelSubject& subject) {
           return subject.row(index).is_running() &&
                  std::ssize(subject.row(index).microseconds) < rule_.rounds;
         });
}

void KernelBench::cut_short() {
  out_of_time_ = true;
  for (auto& by_subject : series_) {
    for (auto& entry : by_subject) entry.second.cut_short();
  }
}

// Whatever is decided about warming up holds for both sides, or it would tilt their ratio.
KernelBench::TurnTimes KernelBench::take_turns(size_t index, std::vector<KernelSubject*> order) {
  const double allowed = allowed_seconds(plan_.cases[index].work());
  TurnTimes times;
  double shortest = HUGE_VAL;
  for (KernelSubject* subject : order) {
    times[subject] = {subject->prepare(index, preparations_[index], allowed)};
    if (subject->row(index).is_running()) shortest = std::min(shortest, times[subject].back());
  }
  if (shortest >= kVeryLongCallSeconds) return times;
  times.clear();
  const protocol::Sample turn{kTurnSeconds,
                              shortest < kSelfWarmingCallSeconds ? kWarmUpSeconds : 0};
  const double round_seconds =
      request_.quick && order.size() == 1 ? kQuickRoundSeconds : kRoundSeconds;
  double spent = 0;
  for (int turns = 0; spent < round_seconds || (turns % 2 == 1 && spent < kLongCallSeconds);
       ++turns) {
    double longest = kTurnSeconds;
    for (KernelSubject* subject : order) {
      times[subject].push_back(subject->sample(index, turn, allowed));
      longest = std::max(longest, times[subject].back());
    }
    spent += longest;
    std::reverse(order.begin(), order.end());
  }
  return times;
}

void KernelBench::measure(size_t index, const std::vector<KernelSubject*>& order) {
  TurnTimes times;
  const Disturbance disturbance = guard_.take([&] { times = take_turns(index, order); });
  for (KernelSubject* subject : order) {
    KernelSubject::Row& row = subject->row(index);
    if (disturbance) row.disturbance = disturbance;
    if (row.is_running()) row.microseconds.push_back(1e6 * median(times[subject]));
  }
  for (auto& [position, series] : series_[index]) {
    if (!both_run(position, index)) continue;
    std::vector<double> values = times[&subjects_.front()];
    for (size_t turn = 0; position > 0 && turn < values.size(); ++turn) {
      values[turn] /= times[&subjects_[position]][turn];
    }
    series.add(median(values));
  }
}

void KernelBench::run_round(int round) {
  std::vector<KernelSubject*> order;
  for (KernelSubject& subject : subjects_) order.push_back(&subject);
  if (round % 2 == 1) std::reverse(order.begin(), order.end());
  for (size_t index = 0; index < plan_.cases.size(); ++index) {
    if (!is_wanted(index)) continue;
    show_progress(fmt::format("{}, case {} of {}: {}", round_title(round, rule_.rounds), index + 1,
                              plan_.cases.size(), preparations_[index].name));
    measure(index, order);
  }
  for (KernelSubject* subject : order) subject->finish(allowed_seconds({}));
  sample_bandwidth();
}

void KernelBench::sample_bandwidth() {
  if (!sampler_ || !roofs_.cpu) return;
  std::optional<double> bandwidth;
  if (guard_.take([&] { bandwidth = sampler_.value().sample(); }) || !bandwidth) return;
  bandwidths_.push_back(*bandwidth);
  roofs_.cpu->bytes = median(bandwidths_);
}

void KernelBench::run(const std::function<void()>& on_results) {
  set_up();
  const RoundOptions& options = request_.options;
  double planned_seconds = 0;
  for (int round = 0;; ++round) {
    const double spent = guard_.conditions().seconds;
    if (round <= rule_.rounds) planned_seconds = spent;
    const double limit = round < rule_.rounds ? options.budget_seconds.value_or(HUGE_VAL)
                                              : options.refining_seconds(planned_seconds);
    if (!out_of_time_ && spent >= limit) {
      cut_short();
      if (round < rule_.rounds) {
        warnings_.push_back(budget_warning("the", limit, round, rule_.rounds));
      }
    }
    bool any_wanted = false;
    for (size_t index = 0; index < series_.size(); ++index) any_wanted |= is_wanted(index);
    if (!any_wanted) break;
    guard_.run([&] { run_round(round); });
    on_results();
  }
  sampler_.reset();
  clear_progress();
}

bool KernelBench::any_failed(const Run& run) const {
  const bool has_baseline = subjects_.front().label() == kBaselineLabel;
  for (const KernelSubject& subject : subjects_) {
    if (!subject.identity()) return true;
    for (size_t index = 0; index < plan_.cases.size(); ++index) {
      const Status status = subject.row(index).status;
      // An engine may lack a type or an architecture, but must not lose what its baseline ran.
      const bool is_lost =
          has_baseline && subject.kind() == "cpu" && subjects_.front().row(index).is_running();
      if (status != Status::kOk && (status != Status::kUnavailable || is_lost)) return true;
    }
  }
  return std::none_of(run.results.begin(), run.results.end(), [](const Result& result) {
    return result.value && !result.is_saved_baseline();
  });
}

}  // namespace dyno
