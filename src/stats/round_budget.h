#pragma once

#include <optional>

namespace dyno {

// Without a budget from the user, extra rounds may take this long after the planned ones.
inline constexpr double kDefaultExtraSeconds = 600;

// An arm may take this multiple of its budget if that is what it needs to reach a verdict.
inline constexpr double kMaxOverrun = 3;

// Decides when a run has no time for more rounds. A run has planned rounds, and then extra ones
// that narrow an interval. The caller supplies the seconds spent, so there is no clock in here.
class RoundBudget {
 public:
  struct Limits {
    // The planned rounds are cut short at this time. Without it they all run.
    std::optional<double> planned_seconds{};
    // Extra rounds end at this time, which is counted from the start of the run.
    std::optional<double> total_seconds{};
  };

  RoundBudget(int planned_rounds, const Limits& limits)
      : planned_rounds_(planned_rounds), limits_(limits) {}

  // Ends a round. `spent_seconds` is the time so far of the arm that has spent the most.
  void end_round(double spent_seconds);

  // Whether an arm that has spent this long must stop. In the planned rounds each arm stops alone,
  // so that a slow one costs the others nothing. Extra rounds end for all arms together.
  bool is_spent(double own_seconds) const;

  // Whether an arm that has spent this long still lacks `needed_rounds`, and at its pace so far
  // would have them within kMaxOverrun times the limit.
  bool is_worth_overrunning(double own_seconds, int needed_rounds) const;

  // The limit that applies to the next round. It is infinite if there is none.
  double limit_seconds() const;

  int planned_rounds() const { return planned_rounds_; }
  int rounds_done() const { return rounds_done_; }
  bool is_in_planned_rounds() const { return rounds_done_ < planned_rounds_; }

 private:
  int planned_rounds_;
  Limits limits_;
  int rounds_done_ = 0;
  double spent_seconds_ = 0;
  double spent_on_planned_seconds_ = 0;
};

}  // namespace dyno
