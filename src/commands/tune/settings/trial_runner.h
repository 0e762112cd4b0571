#pragma once

#include <map>
#include <string>

#include "backends/backend.h"
#include "commands/traffic/figures.h"
#include "commands/traffic/server_trials.h"
#include "commands/tune/settings/request.h"
#include "measure/hang_limit.h"
#include "measure/invocation.h"
#include "measure/rounds.h"
#include "results/search_outcome.h"

namespace dyno {

// Runs a search's work on a backend with one set of settings at a time. It keeps count of the runs,
// their time, and what disturbed them.
class TrialRunner {
 public:
  TrialRunner(const SearchRequest& request, Backend& backend, const ModelSource& source,
              const Machine& machine, Invocation& invocation);

  const HangLimit& hang_limit() const { return hang_limit_; }

  // For Goal::kTurn, call this first. It sizes the conversations so that this many runs fit the
  // budget.
  void size_conversations(const Path& model, const EngineSettings& settings, int planned_runs);
  const std::optional<traffic::TrialSizer>& sizer() const { return sizer_; }
  // Gives what all the turns with each set of settings add up to.
  const std::map<EngineSettings, traffic::Figures>& figures() const { return figures_; }

  Workload workload_with(const Path& model, const EngineSettings& settings) const;

  // Returns how many times a second the work would be done: the prompt, the reply that follows it,
  // both, or a turn. Throws Error if the settings do not work.
  double measure(const Path& model, const EngineSettings& settings, SearchStage stage);

  const SearchCost& cost() const { return cost_; }
  // Names the device of the latest run.
  const std::string& device() const { return device_; }
  // Gives the first disturbance in each stage that had one.
  const std::map<SearchStage, Warning>& disturbances() const { return disturbances_; }
  const Conditions& conditions() const { return guard_.conditions(); }

 private:
  double seconds_of(const Workload& workload);
  double seconds_of_tests(Workload workload);
  double seconds_of_turn(const Workload& workload, uint64_t number);

  const SearchRequest& request_;
  Backend& backend_;
  const Machine& machine_;
  HangLimit hang_limit_;
  RoundGuard guard_;
  std::map<int, Precedent> precedents_;  // The first run at each depth sets its hang limit.
  std::map<SearchStage, Warning> disturbances_;
  std::string device_;
  SearchCost cost_;
  std::optional<traffic::ServerTrials> trials_;
  std::optional<traffic::TrialSizer> sizer_;
  std::map<EngineSettings, traffic::Figures> figures_;
  std::map<std::pair<SearchStage, EngineSettings>, uint64_t> runs_made_;
};

}  // namespace dyno
