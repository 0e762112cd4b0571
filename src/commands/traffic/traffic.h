#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "commands/bench/subject.h"
#include "commands/traffic/load_record.h"
#include "commands/traffic/server_trials.h"
#include "measure/experiment.h"
#include "measure/series_table.h"

namespace dyno::traffic {

struct TrafficRequest {
  std::shared_ptr<const Scenario> scenario;
  std::vector<Load> loads{};  // They rise. If there are none, the capacity is searched for.
  Limits limits{};
  std::optional<int> context{};
  RoundOptions options{};  // Each backend has the whole of its budget.
  bool check_memory = true;
  Path profiles{};
  bool tunes_at_startup = false;

  bool searches() const { return loads.empty(); }
};

// Sends conversations to servers, in interleaved rounds or in a search for the most users.
class Traffic : public Experiment {
 public:
  Traffic(TrafficRequest request, const ModelSource& source, std::vector<BenchSubject> subjects,
          const Machine& machine, Invocation& invocation);

  void run(const std::function<void()>& on_results) override;
  void report(Run& run) const override;
  bool any_failed(const Run& run) const override;

 private:
  // traffic_setup.cc has the steps before the first trial.
  void set_up();
  void require_memory(BenchSubject& subject, const CacheDemand& cache) const;
  void prepare(BenchSubject& subject);
  void size_trials(const std::vector<Pilot>& pilots);
  TrialSizer::Demand demand_on(const std::vector<Pilot>& pilots) const;
  void start_series(bool has_later_turns);
  double budget_seconds() const;

  // traffic.cc has the trials.
  bool take_trial(size_t index, const TrialPlan& plan, uint64_t number, const std::string& stage);
  void record_energy(const Trial& trial, const Figures& figures, const Workers& workers,
                     LoadRecord& record) const;
  void run_rounds();
  void add_round_to_series(int round);
  bool wants_round(const RoundBudget& budget) const;
  void search(size_t index);

  // traffic_report.cc turns them into a Run.
  Result blank_for(const BenchSubject& subject) const;
  void add_results(size_t index, std::vector<Result>& results) const;
  std::vector<Comparison> judge(std::vector<Result>& results) const;

  TrafficRequest request_;
  const ModelSource& source_;
  std::vector<BenchSubject> subjects_;
  std::vector<BackendRecord> records_;  // There is one for each subject.
  const Machine& machine_;
  Invocation& invocation_;
  RoundGuard guard_;
  ServerTrials trials_;
  std::optional<PowerWatch> power_;
  std::optional<TrialSizer> sizer_;
  // Its tests are the compared measures of the first load, then those of the second, and so on.
  std::optional<SeriesTable> series_;
  std::function<void()> on_results_;
};

}  // namespace dyno::traffic
