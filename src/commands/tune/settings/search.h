#pragma once

#include "commands/tune/settings/choices.h"
#include "measure/hang_limit.h"
#include "measure/rounds.h"

namespace dyno {

enum class Goal { kDecode, kPrefill, kLatency };

struct SearchRequest {
  std::string backend;
  Goal goal = Goal::kDecode;
  int prompt_tokens = 0;
  int generated_tokens = 0;
  int depth = 0;
  std::vector<int> thread_counts{};
  double budget_seconds = 0;
  bool may_change_accuracy = false;
  bool check_memory = true;
  bool audit = false;
  RoundOptions options{};
};

// Searches another engine's settings, and confirms the best against its defaults in a paired run.
class SettingsSearch {
 public:
  SettingsSearch(SearchRequest request, const ModelSource& source, const Machine& machine);

  // As Bench's.
  void run(const std::function<void()>& on_results);
  void report(Run& run) const;
  bool any_failed(const Run& run) const;

 private:
  // Two settings, in fresh interleaved rounds.
  struct Duel {
    SettingsTrial first;
    SettingsTrial second;

    std::optional<Comparison> comparison(double threshold) const;
  };

  void set_up();
  int context() const;
  double seconds_of(const Workload& workload);
  double measure(const EngineSettings& settings);
  double runs_left() const;
  Disturbance disturbance_of(const std::string& stage) const;
  int duel_rounds() const;
  void fight(Duel& duel, const std::string& title);
  void audit(const EngineSettings& chosen);
  EngineSettings recommended() const;
  Result result_of(const SettingsTrial& trial, const std::string& label, const char* stage) const;
  std::vector<Advice> conclusion(const std::vector<SettingsTrial>& step_statuses) const;

  SearchRequest request_;
  const ModelSource& source_;
  const Machine& machine_;
  std::unique_ptr<Backend> backend_;
  HangLimit hang_limit_;
  RoundGuard guard_;
  Path file_;
  std::optional<SettingsSpace> space_;
  std::optional<SettingsRace> race_;
  std::optional<Duel> confirmation_;             // The defaults, then the winner.
  std::optional<Duel> audit_;                    // The full grid's best, then what was chosen.
  std::map<int, Precedent> precedents_;          // By depth.
  std::map<std::string, Warning> disturbances_;  // The first of each stage.
  std::function<void()> on_results_;
  std::string stage_ = "Searching";
  std::string device_;
  int runs_ = 0;
  double spent_seconds_ = 0;
  Properties costs_;  // Of the search and of the grid.
};

}  // namespace dyno
