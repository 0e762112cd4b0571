#pragma once

#include "analysis/roofline.h"
#include "runner/kernel_contender.h"
#include "runner/kernel_plan.h"
#include "runner/rounds.h"

namespace dyno {

struct KernelRequest {
  RoundOptions options;
  int threads = 1;
  bool quick = false;
  bool check_memory = true;
};

// Times kernel cases in rounds, each in fresh processes. With a baseline, the two runtimes hold
// the same case at once and take turns of a few milliseconds, so that noise falls on both alike.
class KernelBench {
 public:
  KernelBench(const KernelRequest& request, KernelPlan plan, const Machine& machine,
              const Manifest& runtime, const Manifest* baseline);

  // Calls `on_results` after each round. If it throws Interrupted, report() still has all that
  // was finished.
  void run(const std::function<void()>& on_results);

  // Puts the results, comparisons and targets in the run.
  void report(Run& run) const;
  bool any_failed() const;

 private:
  using TurnTimes = std::map<const KernelContender*, std::vector<double>>;  // In seconds.

  void set_up();
  void set_up_case(size_t index);
  bool is_wanted(size_t index) const;
  void run_round(int round);
  TurnTimes take_turns(size_t index, std::vector<KernelContender*> order);
  void measure(size_t index, const std::vector<KernelContender*>& order);
  double allowed_seconds(const Work& work) const;
  std::vector<Warning> shared_warnings() const;
  Result result_of(const KernelContender& contender, size_t index) const;

  KernelRequest request_;
  KernelPlan plan_;
  const Machine& machine_;
  SamplingRule rule_;
  std::vector<KernelContender> contenders_;  // The present build is last.
  std::vector<Series> series_;               // For each case, as is the next.
  std::vector<protocol::Prepare> preparations_;
  RoundGuard guard_;
  int64_t rotation_bytes_ = 0;
  bool out_of_time_ = false;
  std::optional<Roofs> roofs_;
  std::vector<Warning> warnings_;
};

}  // namespace dyno
