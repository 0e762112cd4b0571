#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compute/ops/plans.h"

namespace dyno::cpu {

// Consecutive slots that go through one expert as one matmul.
struct ExpertGroup {
  int expert;
  int first_slot;
  int tokens;
};

// Groups the tokens of a mixture-of-experts layer by expert, for the engine and for the plug-in.
//
// A route is one of the router's choices: route `token * active_experts + k` leads to that token's
// k-th expert. A slot is a route's index once the routes are sorted by expert. The sort is stable,
// so an expert sees its tokens in order.
class ExpertScheduler {
 public:
  // The slot of a route that leads to no expert.
  static constexpr int kSkipped = -1;

  // `routes` holds the expert of each route, which must be below `experts`. A route with a negative
  // number is skipped.
  void assign(std::span<const int> routes, int experts);

  int slots() const { return first_slots_.back(); }
  int slot_of(int64_t route) const { return slots_[route]; }

  // Stores value_of(route) in the slot of each route. `by_slot` has room for slots() values.
  template <class Value, class ValueOf>
  void arrange(Value* by_slot, const ValueOf& value_of) const {
    for (int64_t route = 0; route < std::ssize(slots_); ++route) {
      if (slots_[route] != kSkipped) by_slot[slots_[route]] = value_of(route);
    }
  }

  // Calls visit(ExpertGroup) for groups that cover every slot once. Depending on the plan, a group
  // is all the tokens of an expert (a GEMM) or a single token (a GEMV).
  template <class Visit>
  void for_each_group(const CpuPlan& plan, const Visit& visit) const {
    for (int expert = 0; expert + 1 < std::ssize(first_slots_); ++expert) {
      const int end = first_slots_[expert + 1];
      const int tokens = plan.groups_by_expert ? end - first_slots_[expert] : 1;
      for (int slot = first_slots_[expert]; slot < end; slot += tokens) {
        visit(ExpertGroup{expert, slot, tokens});
      }
    }
  }

 private:
  std::vector<int> slots_;           // [route]
  std::vector<int> first_slots_{0};  // [expert], followed by the number of slots.
};

}  // namespace dyno::cpu
