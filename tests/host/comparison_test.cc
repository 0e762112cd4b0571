#include <cmath>
#include <numeric>

#include "stats/series.h"
#include "support/properties.h"
#include "support/support.h"

namespace dyno::test {
namespace {

// Invents ratios with a median of `centre`. They are skewed, and have an outlier now and then.
struct NoisyRatios {
  double next() {
    const double draw = random.symmetric();
    const double wildness = random.below(20) == 0 ? 10 : 1;
    return centre * std::exp(spread * wildness * (draw > 0 ? skew * draw : draw));
  }
  std::vector<double> take(int count) {
    std::vector<double> ratios(count);
    for (double& ratio : ratios) ratio = next();
    return ratios;
  }

  Random random;
  double centre = 1;
  double spread = 0.03;
  double skew = 2;
};

NoisyRatios any_noise() {
  return {Random(any_of_range(0, 1 << 30)), any_of_range(50, 200) / 100.0,
          any_of_range(1, 30) / 100.0, any_of_range(1, 5) * 1.0};
}

int run_to_its_end(Series& series, NoisyRatios& noise) {
  int rounds = 0;
  for (; series.wants_more(); ++rounds) series.add(noise.next());
  return rounds;
}

bool holds(const Comparison& comparison, double ratio) {
  return comparison.interval.value().low <= ratio && ratio <= comparison.interval.value().high;
}

constexpr int kTables = 400;
constexpr int kMinCovered = 366;  // 95% of them, less three deviations of their count.

TEST(ComparisonProperty, AllIntervalsOfATableHoldTogether) {
  expect_property([] {
    NoisyRatios noise = any_noise();
    const int rows = any_of_range(1, 12);
    const int rounds = min_samples(kAlpha / rows, 0) + any_of_range(0, 12);
    int covered = 0;
    for (int table = 0; table < kTables; ++table) {
      bool all = true;
      for (int row = 0; row < rows; ++row) {
        all &= holds(compare_paired(noise.take(rounds), 0.03, rows), noise.centre);
      }
      if (all) ++covered;
    }
    RC_ASSERT(covered >= kMinCovered);
  });
}

TEST(ComparisonProperty, StoppingOnPrecisionKeepsTheCoverage) {
  expect_property([] {
    NoisyRatios noise = any_noise();
    const double precision = noise.spread * noise.skew * any_of_range(60, 100) / 100;
    int covered = 0;
    for (int table = 0; table < kTables; ++table) {
      Series series({.rounds = default_rounds(1), .precision = precision});
      run_to_its_end(series, noise);
      RC_ASSERT(series.is_precise());
      if (holds(series.comparison(), noise.centre)) ++covered;
    }
    RC_ASSERT(covered >= kMinCovered);
  });
}

TEST(ComparisonProperty, SwappingTheSidesSwapsTheVerdict) {
  expect_property([] {
    NoisyRatios noise = any_noise();
    std::vector<double> ratios = noise.take(any_of_range(6, 40));
    const Verdict forward = compare_paired(ratios, 0.1, 1).verdict;
    for (double& ratio : ratios) ratio = 1 / ratio;
    const Verdict backward = compare_paired(ratios, 0.1, 1).verdict;
    RC_ASSERT((forward == Verdict::kFaster) == (backward == Verdict::kSlower));
    RC_ASSERT((forward == Verdict::kSame) == (backward == Verdict::kSame));
  });
}

TEST(ComparisonTest, HasFourVerdicts) {
  const auto verdict = [](double low, double high) {
    return compare_paired({low, low, low, high, high, high}, 0.03, 1).verdict;
  };
  EXPECT_EQ(verdict(1.04, 1.2), Verdict::kFaster);
  EXPECT_EQ(verdict(0.8, 0.97), Verdict::kSlower);
  EXPECT_EQ(verdict(1.01, 1.02), Verdict::kSame);  // Real, and too small to matter.
  EXPECT_EQ(verdict(1.02, 1.2), Verdict::kInconclusive);
  EXPECT_EQ(verdict(0.9, 1.1), Verdict::kInconclusive);
}

TEST(ComparisonTest, ALongerTableNeedsMoreRounds) {
  const Comparison few = compare_paired(std::vector(8, 0.5), 0.03, 10);
  EXPECT_EQ(few.verdict, Verdict::kInconclusive);
  EXPECT_THAT(few.reason, HasSubstr("needs 9 rounds"));
  EXPECT_EQ(compare_paired(std::vector(9, 0.5), 0.03, 10).verdict, Verdict::kSlower);
  EXPECT_EQ(default_rounds(0), 6);
  EXPECT_EQ(default_rounds(1), 10);
  EXPECT_EQ(default_rounds(200), 18);
}

TEST(ComparisonTest, SeparateRunsGetAWiderInterval) {
  const std::vector<double> before{99, 100, 100, 100, 100, 101};
  const auto against = [&](double speed) {
    return compare_unpaired(before, std::vector(6, speed), 0.03, 1);
  };
  EXPECT_FALSE(against(90).paired);
  EXPECT_EQ(against(90).verdict, Verdict::kInconclusive);
  EXPECT_TRUE(holds(against(90), 1));
  EXPECT_EQ(against(50).verdict, Verdict::kSlower);
  EXPECT_FALSE(against(50).confirmed);
  EXPECT_FALSE(compare_unpaired(before, {50}, 0.03, 1).interval);
}

Series fed(std::initializer_list<std::pair<int, double>> stretches) {
  Series series({.rounds = 6, .confirms = true});
  for (const auto& [rounds, ratio] : stretches) {
    for (int round = 0; round < rounds; ++round) {
      EXPECT_TRUE(series.wants_more());
      series.add(ratio);
    }
  }
  return series;
}

TEST(SeriesTest, OnlyFreshRoundsConfirmASlowdown) {
  EXPECT_FALSE(fed({{6, 1.0}}).wants_more());
  EXPECT_FALSE(fed({{6, 2.0}}).wants_more());

  const Series unfinished = fed({{6, 0.5}, {3, 0.5}});
  EXPECT_EQ(unfinished.comparison().verdict, Verdict::kInconclusive);
  EXPECT_FALSE(unfinished.comparison().confirmed);

  const Series cleared = fed({{6, 0.5}, {18, 1.0}});
  EXPECT_FALSE(cleared.wants_more());
  EXPECT_EQ(cleared.comparison().verdict, Verdict::kSame);

  const Series confirmed = fed({{6, 0.5}, {18, 0.9}});
  EXPECT_TRUE(confirmed.comparison().confirmed);
  EXPECT_DOUBLE_EQ(confirmed.comparison().ratio, 0.9);
}

TEST(SeriesTest, RunningOutOfTimeEndsAllButAConfirmation) {
  Series refining({.rounds = 6, .precision = 1e-6});
  NoisyRatios noise{Random(1)};
  for (const double ratio : noise.take(20)) refining.add(ratio);
  EXPECT_TRUE(refining.wants_more());
  refining.cut_short();
  EXPECT_FALSE(refining.wants_more());
  EXPECT_FALSE(refining.is_precise());

  Series suspect = fed({{6, 0.5}});
  suspect.cut_short();
  EXPECT_TRUE(suspect.wants_more());
}

TEST(SeriesTest, SeldomRaisesAFalseAlarmEvenWithNoThreshold) {
  const auto alarms = [](double centre, double threshold) {
    NoisyRatios noise{Random(2), centre};
    int count = 0;
    for (int row = 0; row < 2000; ++row) {
      Series series(
          {.rounds = default_rounds(20), .threshold = threshold, .rows = 20, .confirms = true});
      run_to_its_end(series, noise);
      if (series.comparison().confirmed) ++count;
    }
    return count;
  };
  EXPECT_LE(alarms(1, 0), 5);  // In a hundred tables.
  EXPECT_EQ(alarms(1, 0.03), 0);
  EXPECT_GE(alarms(1 / 1.1, 0.03), 1980);
}

TEST(TrendTest, SeesASteadyChangeAndSeldomAChanceOne) {
  EXPECT_NEAR(steady_trend({10, 11, 12, 13, 14, 15}).value(), 14.5 / 10.5, 1e-9);
  EXPECT_FALSE(steady_trend({10, 15, 11, 14, 12, 13}));
  EXPECT_FALSE(steady_trend({1, 2}));
  NoisyRatios noise{Random(3)};
  int seen = 0;
  for (int run = 0; run < 1000; ++run) seen += steady_trend(noise.take(18)) ? 1 : 0;
  EXPECT_LT(seen, 45);
}

}  // namespace
}  // namespace dyno::test
