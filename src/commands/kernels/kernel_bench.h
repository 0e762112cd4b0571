#pragma once

#include "analysis/roofline.h"
#include "commands/kernels/kernel_plan.h"
#include "commands/kernels/kernel_subject.h"
#include "measure/bandwidth_sampler.h"
#include "measure/rounds.h"

namespace dyno {

struct KernelRequest {
  RoundOptions options;
  int threads = 1;
  bool quick = false;
  bool check_memory = true;
};

// Times kernel cases in rounds, each in fresh processes. Several runtimes hold the same case at
// once and take turns of a few milliseconds, so that noise falls on all alike.
class KernelBench {
 public:
  // Each of the `subjects` is compared with the first.
  KernelBench(const KernelRequest& request, KernelPlan plan, const Machine& machine,
              std::vector<KernelSubject> subjects);

  // Calls `on_results` after each round. If it throws Interrupted, report() still has all that
  // was finished.
  void run(const std::function<void()>& on_results);

  // Puts the results, comparisons and targets in the run.
  void report(Run& run) const;
  bool any_failed(const Run& run) const;

 private:
  using TurnTimes = std::map<const KernelSubject*, std::vector<double>>;  // In seconds.

  void set_up();
  void cut_short();
  bool both_run(size_t position, size_t index) const {
    return subjects_.front().row(index).is_running() && subjects_[position].row(index).is_running();
  }
  void describe_builds(Run& run) const;
  void set_up_case(size_t index);
  bool is_wanted(size_t index) const;
  void run_round(int round);
  void sample_bandwidth();
  TurnTimes take_turns(size_t index, std::vector<KernelSubject*> order);
  void measure(size_t index, const std::vector<KernelSubject*>& order);
  double allowed_seconds(const Work& work) const;
  std::vector<Warning> shared_warnings() const;
  Result result_of(size_t position, size_t index) const;

  KernelRequest request_;
  KernelPlan plan_;
  const Machine& machine_;
  SamplingRule rule_;
  std::vector<KernelSubject> subjects_;
  // By case, then by subject: of its ratios to the first or, if it is alone, of its times.
  std::vector<std::map<size_t, Series>> series_;
  std::vector<protocol::Prepare> preparations_;  // By case.
  RoundGuard guard_;
  int64_t rotation_bytes_ = 0;
  bool out_of_time_ = false;
  MachineRoofs roofs_;  // The CPU's bandwidth is the median of `bandwidths_`, once there are any.
  std::optional<BandwidthSampler> sampler_;
  std::vector<double> bandwidths_;  // One from each undisturbed round.
  std::vector<Warning> warnings_;
};

}  // namespace dyno
