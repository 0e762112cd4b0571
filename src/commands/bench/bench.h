#pragma once

#include "commands/bench/bench_results.h"
#include "commands/bench/bench_rows.h"
#include "commands/bench/evaluation.h"
#include "commands/bench/sizing.h"
#include "hardware/survey.h"
#include "measure/bandwidth_sampler.h"
#include "model/library/model_source.h"

namespace dyno {

// What the user asked for. What they left open is absent or empty.
struct BenchRequest {
  std::optional<std::vector<int>> prompt_sizes;
  std::optional<std::vector<int>> generation_sizes;
  std::vector<int> depths{0};
  std::vector<int> parallels{1};
  std::vector<int> thread_counts;
  RoundOptions options;  // Its budget is for each backend.
  TensorType kv_type = TensorType::kF16;
  Path lora;
  EvaluationRequest evaluation;
  bool profile = false;
  bool check_memory = true;
  Path profiles;  // As Workload has it.
  bool tunes_at_startup = false;

  // At full size, and as yet with no model or thread count.
  Workload workload() const;
};

// Runs backends in interleaved rounds, each round of each backend in a fresh process.
class Bench {
 public:
  Bench(const BenchRequest& request, const ModelSource& source, const Machine& machine,
        std::vector<BenchSubject> subjects);

  // Calls `on_results` whenever there are new ones. If it throws Interrupted, report() still
  // has all that was finished.
  void run(const std::function<void()>& on_results);

  // Puts the results and comparisons in the run.
  void report(Run& run) const;
  bool any_failed(const Run& run) const;

  const std::vector<int>& thread_counts() const { return request_.thread_counts; }

 private:
  bool any_running() const;
  void set_up();
  void prepare_backends();
  void tune_missing_plans();
  std::vector<std::pair<BenchSubject*, Pace>> run_pilots();
  void fit_tests_to_budget();
  void start_bandwidth_sampler();
  void check_time(int round);
  bool wants_round(int round) const;
  void take_turn(BenchSubject& subject, int threads, const std::string& stage);
  void run_round(int round, const std::function<void()>& on_results);
  std::vector<Warning> run_warnings() const;
  Round run_process(BenchSubject& subject, Workload workload, const std::string& stage);

  BenchRequest request_;
  const ModelSource& source_;
  const Machine& machine_;
  std::vector<BenchSubject> subjects_;
  Workload workload_;                     // At full size.
  std::optional<double> budget_seconds_;  // Given, or the default where that applies.
  HangLimit hang_limit_;
  ResultContext context_;
  RoundGuard guard_;
  std::optional<BenchRows> rows_;  // Once it is known which backends can run.
  double planned_seconds_ = 0;     // What the slowest backend spent on the planned rounds.
  std::optional<BandwidthSampler> bandwidth_;
  std::vector<Result> evaluations_;
};

}  // namespace dyno
