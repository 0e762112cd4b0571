#include "stats/round_budget.h"

#include <cmath>

namespace dyno {

void RoundBudget::end_round(double spent_seconds) {
  if (is_in_planned_rounds()) spent_on_planned_seconds_ = spent_seconds;
  spent_seconds_ = spent_seconds;
  ++rounds_done_;
}

bool RoundBudget::is_spent(double own_seconds) const {
  return (is_in_planned_rounds() ? own_seconds : spent_seconds_) >= limit_seconds();
}

bool RoundBudget::is_worth_overrunning(double own_seconds, int needed_rounds) const {
  return rounds_done_ < needed_rounds && needed_rounds <= planned_rounds_ &&
         own_seconds * needed_rounds <= kMaxOverrun * limit_seconds() * rounds_done_;
}

double RoundBudget::limit_seconds() const {
  if (is_in_planned_rounds()) return limits_.planned_seconds.value_or(HUGE_VAL);
  return limits_.total_seconds.value_or(spent_on_planned_seconds_ + kDefaultExtraSeconds);
}

}  // namespace dyno
