#include "stats/noisy_bisection.h"

#include <cmath>
#include <random>

#include "support/support.h"

namespace dyno::test {
namespace {

using Bracket = NoisyBisection::Bracket;

// Every visit to a commit gives the right answer, except the first if `errs_at_first`.
Bracket bisect_line(size_t commits, size_t culprit, bool errs_at_first, int& visits) {
  NoisyBisection belief(commits);
  std::vector<double> evidence(commits);
  for (visits = 0; !belief.settled() || belief.settled().value().slow != culprit; ++visits) {
    if (visits > 40) break;
    // A wrong bracket fails its confirmation.
    if (const auto wrong = belief.settled()) {
      belief.refute(*wrong);
      continue;
    }
    const size_t commit = belief.next();
    evidence[commit] += (commit >= culprit) == (errs_at_first && visits == 0) ? -4 : 4;
    belief.set_evidence(commit, evidence[commit]);
  }
  return belief.settled().value();
}

TEST(NoisyBisectionTest, FindsEveryCulpritEvenAfterAWrongStep) {
  for (size_t culprit = 1; culprit <= 64; ++culprit) {
    int visits = 0;
    EXPECT_EQ(bisect_line(65, culprit, /*errs_at_first=*/false, visits),
              (Bracket{culprit - 1, culprit}));
    EXPECT_LE(visits, 10);
    EXPECT_EQ(bisect_line(65, culprit, /*errs_at_first=*/true, visits).slow, culprit);
  }
}

TEST(NoisyBisectionTest, LeavesABracketThatWasRefuted) {
  NoisyBisection belief(4);
  belief.set_evidence(1, -4);
  belief.set_evidence(2, 4);
  ASSERT_EQ(belief.settled(), (Bracket{1, 2}));
  belief.refute({1, 2});
  EXPECT_EQ(belief.settled(), std::nullopt);
}

TEST(NoisyBisectionTest, BracketsCommitsThatCannotBeRun) {
  NoisyBisection belief(5);
  belief.set_evidence(1, -9);
  belief.skip(2);
  EXPECT_EQ(belief.next(), 3U);
  belief.set_evidence(3, 9);
  EXPECT_EQ(belief.settled(), (Bracket{1, 3}));
}

TEST(NoisyBisectionTest, OneSpoiledRoundDoesNotOutweighThreeGoodOnes) {
  const std::vector<double> ends{0.95, 0.94, 0.96, 0.95, 0.95};
  EXPECT_GT(evidence_of_slowness({{100, 95, 95}}, ends), 0);
  EXPECT_LT(
      evidence_of_slowness({{100, 100, 95}, {100, 101, 95}, {100, 50, 95}, {99, 99, 94}}, ends),
      -2);
}

TEST(SlowdownCheckTest, RarelyRaisesAFalseAlarmHoweverOftenItLooks) {
  const auto alarms_in_200 = [](double true_ratio, unsigned seed) {
    std::mt19937 random(seed);
    std::lognormal_distribution<double> noise(std::log(true_ratio), 0.06);
    int alarms = 0;
    for (int trial = 0; trial < 200; ++trial) {
      std::vector<double> ratios;
      Verdict verdict = Verdict::kInconclusive;
      while (verdict == Verdict::kInconclusive && !SlowdownCheck::is_last_look(ratios.size())) {
        ratios.push_back(noise(random));
        if (SlowdownCheck::is_look(ratios.size())) {
          verdict = SlowdownCheck(0.03, 1).judge(ratios).verdict;
        }
      }
      alarms += verdict == Verdict::kSlower ? 1 : 0;
    }
    return alarms;
  };
  EXPECT_LE(alarms_in_200(1, /*seed=*/7), 8);
  EXPECT_GE(alarms_in_200(0.95, /*seed=*/7), 196);
}

}  // namespace
}  // namespace dyno::test
