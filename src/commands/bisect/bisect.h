#pragma once

#include <deque>

#include "commands/bisect/timer.h"
#include "measure/experiment.h"
#include "stats/noisy_bisection.h"

namespace dyno::bisect {

struct BisectRequest {
  std::vector<Commit> line;  // These run from the good commit to the bad one.
  BackendSpec backend;
  std::string build_command;
  Workload workload;
  RoundOptions options;
};

// Finds the first commit of a line that is slower than its parent.
class Bisect : public Experiment {
 public:
  Bisect(BisectRequest request, const Repository& repository, const ModelSource& source,
         const Machine& machine, Invocation& invocation);

  void run(const std::function<void()>& on_results) override;
  void report(Run& run) const override;
  bool any_failed(const Run& /*run*/) const override { return suspects_.size() != 1; }

 private:
  // The rounds of one commit, which is the second of `commits`. The first is its baseline, and in
  // a search the third is the bad end.
  struct Step {
    BisectStage stage;
    std::vector<Commit> commits;
    std::vector<SpeedTest> tests;
    std::vector<TimedRound> rounds{};
    size_t test = 0;  // This is the one of the tests that the step is judged by.
    BisectFinding finding = BisectFinding::kUnsure;
    std::string failure{};

    std::vector<double> speeds(size_t commit, size_t of_test) const;
    // Returns each round's speed of a commit over the baseline's.
    std::vector<double> ratios(size_t commit, size_t of_test) const;
    std::optional<double> bad_ratio() const;
  };

  // Returns false if the step's commit cannot be run.
  bool add_round(Step& step, bool may_skip);
  Comparison comparison_of(const Step& step, size_t test) const;
  // Compares two commits on fresh rounds.
  const Step& check(BisectStage stage, const Commit& before, const Commit& after,
                    bool may_skip = false);
  // Adds rounds until they favour one end. Returns the step's evidence of slowness.
  double weigh(Step& step, std::vector<double>& end_ratios);
  // Returns the suspects of a line whose ends differ, or none if no bracket is confirmed.
  std::vector<Commit> search(const std::vector<Commit>& line, std::vector<double> end_ratios);
  std::vector<Commit> search_merged_branches(const Commit& merge, const Commit& parent);
  void announce(const Step& step) const;
  Result result_of(const Step& step, size_t commit) const;

  BisectRequest request_;
  const Repository& repository_;
  const ModelSource& source_;
  Invocation& invocation_;
  Builds builds_;
  RoundGuard guard_;
  CommitTimer timer_;
  Journal journal_;
  std::function<void()> on_results_;
  std::deque<Step> steps_;
  std::vector<Commit> suspects_;
};

}  // namespace dyno::bisect
