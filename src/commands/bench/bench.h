#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "commands/bench/bench_results.h"
#include "commands/bench/bench_series.h"
#include "commands/bench/evaluation.h"
#include "commands/bench/sizing.h"
#include "hardware/survey.h"
#include "measure/bandwidth_sampler.h"
#include "measure/experiment.h"
#include "measure/invocation.h"
#include "measure/power.h"
#include "model/library/model_source.h"
#include "results/run.h"

namespace dyno {

// Each backend has this long, unless the user gives a budget or says what work to do.
inline constexpr double kDefaultBenchSeconds = 20;

// What the user asked for. An option that they left open is absent or empty.
struct BenchRequest {
  std::optional<std::vector<int>> prompt_sizes;
  std::optional<std::vector<int>> generation_sizes;
  std::vector<int> depths{0};
  std::vector<int> parallels{1};
  std::vector<int> thread_counts;
  RoundOptions options;  // Each backend has the whole of its budget.
  TensorType kv_type = TensorType::kF16;
  LayoutMode layout = LayoutMode::kAuto;
  Path lora;
  EvaluationRequest evaluation;
  bool profile = false;  // Our engine also times each operation.
  bool check_memory = true;
  Path profiles;  // This is the folder of tuning profiles, or empty for heuristic plans.
  bool tunes_at_startup = false;

  // Gives the workload with full-size tests. It has no model or thread count yet.
  Workload workload() const;
};

// Runs backends in interleaved rounds. Each round of each backend is a fresh process.
class Bench : public Experiment {
 public:
  // Each subject has its model, which must outlive this object.
  Bench(const BenchRequest& request, const Machine& machine, std::vector<BenchSubject> subjects,
        Invocation& invocation);

  void run(const std::function<void()>& on_results) override;
  void report(Run& run) const override;
  bool any_failed(const Run& run) const override;

  const std::vector<int>& thread_counts() const { return request_.thread_counts; }

 private:
  struct Pilot {
    size_t subject;
    Pace pace;
  };

  // bench_setup.cc has the steps before the first round.
  void set_up();
  void prepare_backends();
  std::string fit_in_memory(BenchSubject& subject, const Deadline& deadline) const;
  void read_model_files();
  std::vector<Pilot> run_pilots();
  void fit_tests_to_budget();
  void tune_missing_plans();
  void start_bandwidth_sampler();

  // bench.cc has the rounds.
  Round run_process(BenchSubject& subject, Workload workload, const std::string& stage);
  void take_turn(BenchSubject& subject, int threads, const std::string& stage);
  bool wants_round(const RoundBudget& budget) const;
  void run_round(const RoundBudget& budget, const std::function<void()>& on_results);
  void end_round(RoundBudget& budget);

  // bench_report.cc turns the rounds into a Run.
  std::vector<Warning> run_warnings() const;

  BenchRequest request_;
  const Machine& machine_;
  Invocation& invocation_;
  std::vector<BenchSubject> subjects_;
  Workload workload_;  // Its tests are at full size.
  // This is the user's budget for each backend, or the default one where that applies.
  std::optional<double> budget_seconds_;
  std::map<const ModelSource*, HangLimit> hang_limits_;
  ResultContext context_;
  RoundGuard guard_;
  std::optional<BenchSeries> series_;  // It is made once it is known which backends can run.
  std::optional<BandwidthSampler> bandwidth_;
  std::optional<PowerWatch> power_;
  std::vector<Result> evaluations_;
};

}  // namespace dyno
