#pragma once

#include "hardware/survey.h"
#include "model/model_source.h"
#include "runner/contender.h"
#include "runner/sizing.h"

namespace dyno {

// What the user asked for. What they left open is absent or empty.
struct BenchRequest {
  std::optional<std::vector<int>> prompt_sizes;
  std::optional<std::vector<int>> generation_sizes;
  std::vector<int> depths{0};
  std::vector<int> thread_counts;
  std::optional<int> rounds;
  std::optional<double> budget_seconds;  // For each backend.
  TensorType kv_type = TensorType::kF16;
  bool check_memory = true;
};

// Runs backends in interleaved rounds, each round of each backend in a fresh process.
class Bench {
 public:
  Bench(const BenchRequest& request, const ModelSource& source, const Machine& machine,
        std::vector<Contender> contenders);

  // Calls `on_results` whenever results() has changed. If it throws Interrupted, results() still
  // holds all that was finished.
  void run(const std::function<void()>& on_results);

  std::vector<Result> results() const;
  bool any_failed() const;

 private:
  bool any_running() const;
  void set_up();
  void prepare_backends();
  void find_roofs();
  std::vector<Pace> run_pilots();
  bool budget_is_spent() const;
  Round run_process(Contender& contender, const Workload& workload, const std::string& stage);
  Workload workload_at(int threads) const;

  BenchRequest request_;
  const ModelSource& source_;
  const Machine& machine_;
  std::vector<Contender> contenders_;
  Workload workload_;
  int rounds_;
  HangLimit hang_limit_;
  ResultContext context_;
};

}  // namespace dyno
