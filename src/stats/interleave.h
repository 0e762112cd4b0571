#pragma once

#include <cstddef>
#include <functional>
#include <iterator>

// Everything that measures several things against each other takes its turns from here. An "arm"
// is one of those things: a backend, a kernel plan, or a set of engine settings.
namespace dyno {

enum class TurnOrder {
  // A B, B A, A B. A steady drift in the machine's speed then affects all arms equally, which is
  // what a comparison needs.
  kAlternating,
  // A B, A B, A B. Each arm's turns are then as far apart as possible, so that one burst of load
  // cannot spoil two of them. This suits arms that are not compared with each other.
  kFixed
};

// Calls `take_turn(arm)` once for each arm, in the order of this round. Rounds count from 0.
template <class Arms, class Turn>
void interleave_round(Arms&& arms, int round, const Turn& take_turn,
                      TurnOrder order = TurnOrder::kAlternating) {
  const bool is_reversed = order == TurnOrder::kAlternating && round % 2 == 1;
  const std::ptrdiff_t count = std::ssize(arms);
  for (std::ptrdiff_t turn = 0; turn < count; ++turn) {
    take_turn(std::begin(arms)[is_reversed ? count - 1 - turn : turn]);
  }
}

// Runs rounds for as long as `wants_round(round)`, calling `take_turn(arm, round)` for each turn.
template <class Arms, class Turn>
void interleave(Arms&& arms, const std::function<bool(int round)>& wants_round,
                const Turn& take_turn, TurnOrder order = TurnOrder::kAlternating) {
  for (int round = 0; wants_round(round); ++round) {
    interleave_round(
        arms, round, [&](auto& arm) { take_turn(arm, round); }, order);
  }
}

}  // namespace dyno
