#include "compute/ops/expert_scheduler.h"

#include <numeric>

namespace dyno::cpu {

// This is a counting sort. The first pass numbers the routes within each expert.
void ExpertScheduler::assign(std::span<const int> routes, int experts) {
  first_slots_.assign(static_cast<size_t>(experts) + 1, 0);
  slots_.resize(routes.size());
  for (size_t route = 0; route < routes.size(); ++route) {
    slots_[route] = routes[route] < 0 ? kSkipped : first_slots_[routes[route] + 1]++;
  }
  std::partial_sum(first_slots_.begin(), first_slots_.end(), first_slots_.begin());
  for (size_t route = 0; route < routes.size(); ++route) {
    if (routes[route] >= 0) slots_[route] += first_slots_[routes[route]];
  }
}

}  // namespace dyno::cpu
