#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "commands/tune/settings/choices.h"
#include "commands/tune/settings/findings.h"
#include "commands/tune/settings/request.h"
#include "commands/tune/settings/trial_runner.h"
#include "measure/experiment.h"
#include "measure/invocation.h"
#include "results/run.h"

namespace dyno {

// Searches another engine's settings, and confirms the best against its defaults in a paired run.
class SettingsSearch : public Experiment {
 public:
  SettingsSearch(SearchRequest request, const ModelSource& source, const Machine& machine,
                 Invocation& invocation);

  void run(const std::function<void()>& on_results) override;
  void report(Run& run) const override;
  bool any_failed(const Run& run) const override;

 private:
  std::vector<Drafter> find_usable_drafters() const;
  void prepare_conversations();
  void set_up();
  std::vector<EngineSettings> full_grid() const;
  double measure(const EngineSettings& settings, SearchStage stage, const std::string& progress);
  double runs_left() const;
  int duel_rounds() const;
  void run_duel(HeadToHead& match, SearchStage stage, const char* title);
  void audit(const EngineSettings& chosen);
  SearchFindings findings() const;
  std::vector<Advice> recipe_for(EngineSettings settings) const;

  SearchRequest request_;
  const ModelSource& source_;
  const Machine& machine_;
  Invocation& invocation_;
  std::unique_ptr<Backend> backend_;
  TrialRunner runner_;
  std::function<void()> on_results_;
  Path file_;
  std::optional<SettingsSpace> space_;
  std::optional<SettingsRace> race_;
  std::optional<HeadToHead> confirmation_;
  std::optional<HeadToHead> audit_;
  bool is_finished_ = false;  // The race and the confirmation have ended.
  SearchCost search_cost_;    // This is what those two took.
  std::optional<GridCost> grid_cost_;
};

}  // namespace dyno
