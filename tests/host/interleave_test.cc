#include "stats/interleave.h"

#include <gmock/gmock.h>

#include <map>
#include <stdexcept>
#include <string>

#include "stats/duel.h"
#include "stats/halving.h"
#include "stats/round_budget.h"
#include "stats/statistics.h"

namespace dyno::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

std::string turns_of(const std::string& arms, int rounds, TurnOrder order) {
  std::string turns;
  interleave(
      arms, [&](int round) { return round < rounds; },
      [&](char arm, int /*round*/) { turns += arm; }, order);
  return turns;
}

TEST(InterleaveTest, ReversesEveryOtherRoundUnlessTheOrderIsFixed) {
  EXPECT_EQ(turns_of("abc", 3, TurnOrder::kAlternating), "abccbaabc");
  EXPECT_EQ(turns_of("abc", 2, TurnOrder::kFixed), "abcabc");
  EXPECT_EQ(turns_of("", 2, TurnOrder::kAlternating), "");
}

TEST(DuelTest, CancelsASteadyDrift) {
  double time = 100;
  const auto drifting = [&](int /*pair*/) { return time *= 1.05; };
  Duel duel;
  duel.run(drifting, drifting, [](int pairs) { return pairs < 6; });
  EXPECT_EQ(duel.pairs(), 6);
  EXPECT_NEAR(median(duel.ratios()), 1, 0.002);
}

TEST(DuelTest, EndsAtAFailureAndKeepsOnlyWholePairs) {
  Duel duel;
  duel.run([](int /*pair*/) { return 2.0; },
           [](int pair) { return pair < 2 ? std::optional(3.0) : std::nullopt; },
           [](int pairs) { return pairs < 10; });
  EXPECT_EQ(duel.baseline().size(), 3U);
  EXPECT_THAT(duel.ratios(), ElementsAre(1.5, 1.5));
}

TEST(DuelTest, KeepsItsSamplesWhenOneThrows) {
  Duel duel;
  const auto throws_later = [](int pair) { return pair < 1 ? 1.0 : throw std::range_error(""); };
  EXPECT_THROW(duel.run(throws_later, throws_later, [](int /*pairs*/) { return true; }),
               std::range_error);
  EXPECT_EQ(duel.pairs(), 1);
}

// Each candidate is a number, which is also its time.
struct HalvingTest : testing::Test {
  std::vector<int> race(const std::vector<int>& candidates, const HalvingRule& rule) {
    return successive_halving<int>(
        candidates, rule,
        {[this](int candidate) {
           ++total;
           return time(candidate, samples[candidate]++);
         },
         [this](int candidate, int stage) { stages[candidate] = stage; }});
  }

  std::function<std::optional<double>(int candidate, int sample)> time =
      [](int candidate, int /*sample*/) { return candidate; };
  HalvingRule doubling{.rounds_in_stage = [](int stage) { return 1 << (stage - 1); },
                       .score = HalvingScore::kCurrentStage};
  std::map<int, int> samples;
  std::map<int, int> stages;
  int total = 0;
};

TEST_F(HalvingTest, SpendsItsSamplesOnTheFasterHalf) {
  EXPECT_THAT(race({5, 3, 1, 4, 2}, doubling), ElementsAre(1));
  EXPECT_THAT(samples, ElementsAre(Pair(1, 7), Pair(2, 7), Pair(3, 3), Pair(4, 1), Pair(5, 1)));
  EXPECT_THAT(stages, ElementsAre(Pair(1, 4), Pair(2, 3), Pair(3, 2), Pair(4, 1), Pair(5, 1)));
}

TEST_F(HalvingTest, TimesALoneCandidateOnce) {
  EXPECT_THAT(race({7}, doubling), ElementsAre(7));
  EXPECT_EQ(total, 1);
  EXPECT_THAT(race({}, doubling), IsEmpty());
}

TEST_F(HalvingTest, DropsACandidateThatFails) {
  time = [](int candidate, int sample) {
    return candidate == 1 && sample == 1 ? std::nullopt : std::optional<double>(candidate);
  };
  EXPECT_THAT(race({1, 2, 3, 4}, doubling), ElementsAre(2));
  time = [](int /*candidate*/, int /*sample*/) { return std::nullopt; };
  EXPECT_THAT(race({1, 2}, doubling), IsEmpty());
}

TEST_F(HalvingTest, GoesOnWithASmallerFieldWhenTheBudgetHasRoomOnlyForThat) {
  doubling.allows_round = [&](int /*rounds*/, size_t field) {
    return total + static_cast<int>(field) <= 15;
  };
  EXPECT_THAT(race({1, 2, 3, 4, 5, 6, 7, 8}, doubling), ElementsAre(1));
  EXPECT_EQ(total, 8 + 4 + 2);
}

TEST_F(HalvingTest, StopsInTheMiddleOfARound) {
  doubling.must_stop = [&] { return total == 5; };
  EXPECT_THAT(race({4, 3, 2, 1}, doubling), ElementsAre(1, 2));
  EXPECT_EQ(total, 5);
}

TEST_F(HalvingTest, ForgivesOneInterruptedSampleAndDropsTheHopeless) {
  time = [](int candidate, int sample) { return candidate == 10 && sample == 0 ? 99 : candidate; };
  EXPECT_THAT(race({20, 12, 11, 10}, {.min_rounds = 2, .max_rounds = 5, .hopeless_ratio = 1.5}),
              ElementsAre(10, 11, 12));
  EXPECT_EQ(samples[20], 2);
}

TEST_F(HalvingTest, KeepsItsFinalistsUntilTheLastRound) {
  const HalvingRule rule{
      .rounds_in_stage = [](int /*stage*/) { return 1; }, .max_rounds = 9, .finalists = 2};
  EXPECT_THAT(race({4, 3, 2, 1}, rule), ElementsAre(1, 2));
  EXPECT_EQ(samples[2], 9);
}

TEST_F(HalvingTest, ComparesWithinRoundsWhenTheMachineChangesSpeed) {
  // Candidate 10 wins two rounds of three, but its median time is the longer.
  time = [](int candidate, int sample) {
    if (sample == 1) return candidate == 10 ? 130 : 110;
    return candidate * (sample == 0 ? 1 : 100);
  };
  EXPECT_THAT(race({11, 10}, {.max_rounds = 3}), ElementsAre(10, 11));
}

TEST(RoundBudgetTest, StopsEachArmAloneInThePlannedRounds) {
  RoundBudget budget(3, {.planned_seconds = 20});
  budget.end_round(25);
  EXPECT_TRUE(budget.is_spent(25));
  EXPECT_FALSE(budget.is_spent(5));
  EXPECT_FALSE(RoundBudget(3, {}).is_spent(1e9));
}

TEST(RoundBudgetTest, IsOverrunOnlyForAVerdictThatIsWithinReach) {
  RoundBudget budget(10, {.planned_seconds = 20});
  for (int round = 1; round <= 3; ++round) budget.end_round(8.0 * round);
  EXPECT_TRUE(budget.is_worth_overrunning(24, 7));
  EXPECT_FALSE(budget.is_worth_overrunning(27, 7));
  EXPECT_FALSE(budget.is_worth_overrunning(24, 3));
  EXPECT_FALSE(budget.is_worth_overrunning(1, 11));
}

TEST(RoundBudgetTest, EndsExtraRoundsForAllArmsTogether) {
  RoundBudget budget(2, {.planned_seconds = 20});
  budget.end_round(15);
  budget.end_round(30);
  EXPECT_EQ(budget.limit_seconds(), 30 + kDefaultExtraSeconds);
  budget.end_round(29 + kDefaultExtraSeconds);
  EXPECT_FALSE(budget.is_spent(29 + kDefaultExtraSeconds));
  budget.end_round(30 + kDefaultExtraSeconds);
  EXPECT_TRUE(budget.is_spent(1));

  RoundBudget given(1, {.planned_seconds = 20, .total_seconds = 20});
  given.end_round(21);
  EXPECT_TRUE(given.is_spent(1));
}

}  // namespace
}  // namespace dyno::test
