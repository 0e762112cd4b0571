#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "analysis/roofline.h"
#include "commands/kernels/kernel_plan.h"
#include "commands/kernels/kernel_subject.h"
#include "measure/bandwidth_sampler.h"
#include "measure/experiment.h"
#include "measure/invocation.h"
#include "measure/rounds.h"
#include "measure/series_table.h"
#include "results/run.h"

namespace dyno {

struct KernelRequest {
  RoundOptions options;
  int threads = 1;
  bool quick = false;
  bool check_memory = true;
};

// Times kernel cases in rounds, each of which starts fresh processes. Several runtimes hold the
// same case at once and take turns of a few milliseconds, so that noise affects them all equally.
//
// Throughout, `index` is a case's index in the plan, and `position` is a subject's in the run.
class KernelBench : public Experiment {
 public:
  KernelBench(const KernelRequest& request, KernelPlan plan, const Machine& machine,
              std::vector<KernelSubject> subjects, Invocation& invocation);

  void run(const std::function<void()>& on_results) override;
  void report(Run& run) const override;
  bool any_failed(const Run& run) const override;

 private:
  // For each subject, these are the seconds that a call took in each of its turns.
  using TurnTimes = std::vector<std::vector<double>>;

  // kernel_bench.cc has the set-up and the rounds.
  SeriesTable::Subjects describe_subjects() const;
  void set_up();
  void set_up_case(size_t index);
  double allowed_seconds(const Work& work) const;
  bool is_wanted(size_t index) const;
  bool wants_round() const;
  TurnTimes take_turns(size_t index, const std::vector<size_t>& order);
  void measure(size_t index, const std::vector<size_t>& order);
  void sample_bandwidth();
  void run_round(const RoundBudget& budget);
  void end_round(RoundBudget& budget);

  // kernel_report.cc turns the samples into a Run.
  std::vector<Warning> shared_warnings() const;
  Result result_of(size_t position, size_t index) const;
  void judge_targets(Run& run) const;
  void describe_builds(Run& run) const;

  KernelRequest request_;
  KernelPlan plan_;
  const Machine& machine_;
  Invocation& invocation_;
  std::vector<KernelSubject> subjects_;
  SeriesTable series_;
  std::vector<protocol::Prepare> preparations_;  // There is one for each case.
  RoundGuard guard_;
  int64_t rotation_bytes_ = 0;
  bool out_of_time_ = false;
  MachineRoofs roofs_;  // The CPU's bandwidth is the median of `bandwidths_`, once there are any.
  std::optional<BandwidthSampler> sampler_;
  std::vector<double> bandwidths_;  // There is one from each undisturbed round.
  std::vector<Warning> warnings_;
};

}  // namespace dyno
