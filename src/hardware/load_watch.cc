#include "hardware/load_watch.h"

#include <algorithm>
#include <future>
#include <utility>

#include "base/clock.h"
#include "base/os/child_process.h"
#include "base/os/interrupt.h"
#include "base/os/process.h"
#include "base/reporter.h"

namespace dyno {
namespace {

constexpr int kMaxAttempts = 3;
// The counters need this long to show one busy program.
constexpr double kShortestWindowSeconds = 0.2;
// Repeats may take this long in all, or as long as the kept samples took if that is more.
constexpr double kAlwaysAffordableSeconds = 20;

// Notices Ctrl-Z, a frozen container and a sleeping laptop alike: a thread that should wake twenty
// times a second finds that the time of day has jumped. It also sees a stopped server or child.
class SuspensionDetector {
 public:
  explicit SuspensionDetector(const ProcessIds& servers)
      : child_stops_(ChildProcess::stops_seen()),
        found_(std::async(std::launch::async, watch, ended_.get_future(), servers, Clock::now())) {}
  SuspensionDetector(const SuspensionDetector&) = delete;
  SuspensionDetector& operator=(const SuspensionDetector&) = delete;
  ~SuspensionDetector() {
    if (found_.valid()) ended_.set_value();
  }

  // Ends the watch, and says whether anything was suspended during it.
  bool finish() {
    ended_.set_value();
    return found_.get() || ChildProcess::stops_seen() != child_stops_;
  }

 private:
  using Clock = std::chrono::system_clock;

  // The caller reads `start`, since a suspension may come before this thread first runs.
  static bool watch(const std::future<void>& ended, const ProcessIds& servers,
                    Clock::time_point start) {
    constexpr std::chrono::milliseconds kTick(50);
    constexpr std::chrono::milliseconds kLongestInnocentGap(400);
    const auto is_stopped = [](int server) {
      return ProcessTable::read_entry(server).value_or(ProcessTable::Entry{}).is_stopped;
    };
    for (auto last = start;;) {
      const bool is_over = ended.wait_for(kTick) == std::future_status::ready;
      const auto now = Clock::now();
      if (now - std::exchange(last, now) > kLongestInnocentGap ||
          std::any_of(servers.begin(), servers.end(), is_stopped)) {
        return true;
      }
      if (is_over) return false;
    }
  }

  int child_stops_;
  std::promise<void> ended_;
  std::future<bool> found_;
};

}  // namespace

LoadWatch::LoadWatch(std::vector<int> cpus, Reporter& reporter, double patience_seconds)
    : cpus_(std::move(cpus)),
      reporter_(reporter),
      patience_seconds_(patience_seconds),
      tolerated_cpus_(tolerated_load(static_cast<int>(cpus_.size()))) {}

LoadReading LoadWatch::read() const {
  return {read_activity(cpus_), ProcessTable(), this_process_id()};
}

bool LoadWatch::can_be_overloaded() const {
  return tolerated_cpus_ < static_cast<double>(cpus_.size());
}

// Finding the listeners means reading every open file of every process, so they are cached.
ProcessIds LoadWatch::listeners_of(const Workers& workers, const LoadReading& reading) {
  if (workers.kind != Workers::Kind::kLocalServer) return {};
  ProcessIds& known = listeners_by_port_[workers.port];
  if (known.empty() || !reading.processes.entries().contains(*known.begin())) {
    known = reading.processes.listeners_on(workers.port);
  }
  return known;
}

Disturbance LoadWatch::look_while_idle(const Workers& workers) {
  if (workers.has_other_clients && workers.has_other_clients()) return other_clients_warning();
  if (workers.kind == Workers::Kind::kRemote || !can_be_overloaded()) return std::nullopt;
  const LoadReading before = read();
  const Stopwatch stopwatch;
  const ProcessIds listeners = listeners_of(workers, before);
  pause_for(kShortestWindowSeconds);
  recent_ = {load_while_idle(before, read(), stopwatch.seconds(), listeners)};
  return judge_load(recent_.front(), static_cast<int>(cpus_.size()), tolerated_cpus_);
}

Disturbance LoadWatch::wait_until_quiet(const Workers& workers) {
  for (const Stopwatch waiting;; pause_for(kShortestWindowSeconds / 2)) {
    Disturbance found = look_while_idle(workers);
    if (!found || waiting.seconds() >= patience_seconds_) return found;
    reporter_.progress("Waiting for the machine to be idle");
  }
}

// A sample that is too short to judge alone is judged with those just before it.
Disturbance LoadWatch::judge_with_recent(const OtherLoad& load, const Workers& workers) {
  recent_.push_front(load);
  OtherLoad window;
  size_t used = 0;
  while (used < recent_.size() && window.seconds < kShortestWindowSeconds) {
    window += recent_[used++];
  }
  recent_.resize(used);
  if (window.seconds < kShortestWindowSeconds) return look_while_idle(workers);
  return judge_load(window, static_cast<int>(cpus_.size()), tolerated_cpus_);
}

Disturbance LoadWatch::observe(const std::function<void()>& sample, const Workers& workers) {
  // If the workers are not our children, some load can be told from theirs only between samples.
  const bool looks_around = workers.kind != Workers::Kind::kOurChildren;
  Disturbance found = looks_around ? look_while_idle(workers) : std::nullopt;
  const LoadReading before = read();
  const Stopwatch stopwatch;
  const ProcessIds listeners = listeners_of(workers, before);
  SuspensionDetector suspension(before.processes.with_descendants(listeners));
  sample();
  if (suspension.finish()) {
    recent_.clear();
    return Warning{WarningCode::kSuspended,
                   "it was suspended while it measured. Run again without a pause."};
  }
  const OtherLoad load =
      load_beside_work(before, read(), stopwatch.seconds(), workers.kind, listeners);
  if (!found && looks_around) found = judge_with_recent(load, workers);
  if (found) return found;
  return looks_around ? look_while_idle(workers) : judge_with_recent(load, workers);
}

Disturbance LoadWatch::take(const std::function<void()>& sample, const Workers& workers) {
  for (int attempt = 1;; ++attempt) {
    const Stopwatch stopwatch;
    Disturbance found = observe(sample, workers);
    const double seconds = stopwatch.seconds();
    const bool may_repeat = found && !stays_busy_ && attempt < kMaxAttempts &&
                            lost_seconds_ <= std::max(kAlwaysAffordableSeconds, kept_seconds_);
    if (!may_repeat || wait_until_quiet(workers)) {
      stays_busy_ = found.has_value();
      kept_seconds_ += seconds;
      lost_seconds_ += stopwatch.seconds() - seconds;
      return found;
    }
    lost_seconds_ += stopwatch.seconds();
  }
}

}  // namespace dyno
