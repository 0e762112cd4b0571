#include "measure/pairing.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "measure/series_table.h"
#include "support/support.h"

namespace dyno::test {
namespace {

// The label "saved" makes a saved baseline, and "X+plugin" makes the twin of X.
std::vector<Participant> participants_of(const std::vector<std::string>& texts) {
  std::vector<BackendSpec> specs(texts.size());
  std::transform(texts.begin(), texts.end(), specs.begin(), BackendSpec::parse);
  const std::vector<std::string> labels = labels_of(specs);
  std::vector<Participant> participants;
  for (size_t index = 0; index < specs.size(); ++index) {
    const std::string& label = labels[index];
    participants.push_back({label, specs[index],
                            label == "saved" ? Role::kSavedBaseline : Role::kSubject,
                            label.ends_with("+plugin") ? label.substr(0, label.find('+')) : ""});
  }
  return participants;
}

// Lists each subject's baselines. A gating one is marked with "!", and an advisory one with "?".
std::vector<std::string> pairings_of(const std::vector<std::string>& texts,
                                     const PairingPolicy& policy) {
  const std::vector<Participant> participants = participants_of(texts);
  std::vector<std::string> lists;
  for (const Baselines& baselines : pair_up(participants, policy)) {
    std::vector<std::string> words;
    for (const auto& [baseline, role] : baselines) {
      words.push_back(participants[baseline].label + (role == PairingRole::kGating ? "!" : "") +
                      (role == PairingRole::kAdvisory ? "?" : ""));
    }
    lists.push_back(join(words, " "));
  }
  return lists;
}

PairingPolicy across_kinds(std::optional<std::string> against = {}) {
  return {.across_kinds = PairingRole::kAdvisory, .against = std::move(against)};
}

TEST(PairingTest, PrefersTheFirstOfAKindAndThenTheFirstOfTheRun) {
  const std::vector<std::string> run{"cpu", "a:=llama-bench", "b:=llama-bench", "c:=llama-bench"};
  EXPECT_THAT(pairings_of(run, across_kinds()), ElementsAre("", "cpu?", "a! cpu?", "a! b? cpu?"));
  EXPECT_THAT(pairings_of(run, {}), ElementsAre("", "", "a!", "a! b?"));
}

TEST(PairingTest, MakesLlamaCppTheBaselineWhenAskedTo) {
  PairingPolicy policy = across_kinds();
  policy.prefers_llama_cpp = true;
  EXPECT_THAT(pairings_of({"cpu", "llama-bench", "ollama"}, policy),
              ElementsAre("llama-bench?", "", "llama-bench? cpu?"));
}

TEST(PairingTest, OnlyTheSavedBaselineGatesWhenThereIsOne) {
  EXPECT_THAT(pairings_of({"saved:=cpu", "a:=llama", "cpu", "b:=llama"}, across_kinds()),
              ElementsAre("", "saved?", "saved! a?", "a saved? cpu?"));
}

TEST(PairingTest, AgainstMovesAllButPluginTwins) {
  const std::vector<std::string> run{"cpu", "a:=llama-bench", "a+plugin:=llama-bench",
                                     "b:=llama-bench"};
  EXPECT_THAT(pairings_of(run, across_kinds("b")), ElementsAre("b?", "b! cpu?", "a!", ""));
  EXPECT_THAT(pairings_of(run, across_kinds("a+plugin")),
              ElementsAre("a+plugin?", "", "a!", "a+plugin! a? cpu?"));
}

TEST(PairingTest, NumbersOnlyTheLabelsThatTheUserDidNotChoose) {
  const auto failure = [](const std::vector<std::string>& run, const PairingPolicy& policy) {
    return failure_of<UsageError>([&] { pairings_of(run, policy); });
  };
  EXPECT_THAT(labels_of({{"cpu"}, BackendSpec::parse("cpu:=llama"), {"cpu"}}),
              ElementsAre("cpu-1", "cpu", "cpu-2"));
  EXPECT_THAT(failure({"x:=cpu", "x:=llama"}, {}), HasSubstr("label 'x'"));
  EXPECT_THAT(failure({"cpu", "cpu:=llama"}, {}), HasSubstr("label 'cpu'"));
  EXPECT_THAT(failure({"cpu", "cpu"}, across_kinds("cpu")), HasSubstr("cpu-1, cpu-2"));
  EXPECT_THAT(failure({"cpu"}, across_kinds("cpu")), HasSubstr("second backend"));
  EXPECT_THAT(failure({"saved:=cpu", "cpu", "llama"}, across_kinds("llama")),
              HasSubstr("Drop one"));
}

// Runs a table of two tests on invented speeds.
struct SeriesTableTest : testing::Test {
  static constexpr size_t kTests = 2;

  // Returns the number of rounds that it took.
  int run(const std::vector<std::string>& texts, const RoundOptions& options = {}) {
    results.resize(texts.size());
    for (size_t subject = 0; subject < texts.size(); ++subject) {
      results[subject].id = texts[subject];
    }
    table.emplace(SeriesTable::Subjects{pair_up(participants_of(texts), across_kinds()),
                                        [this](size_t subject, size_t /*test*/) {
                                          return !failed.contains(subject);
                                        },
                                        run_same_test},
                  kTests, options);
    int round = 0;
    for (; round < table->planned_rounds() || table->wants_more(texts.size() - 1, 0); ++round) {
      for (size_t subject = 0; subject < texts.size(); ++subject) {
        if (speed(subject, round) == 0) failed.insert(subject);
      }
      for (size_t test = 0; test < kTests; ++test) {
        table->add_round(test, [&](size_t subject, std::optional<size_t> baseline) {
          return speed(subject, round) / (baseline ? speed(*baseline, round) : 1);
        });
      }
    }
    return round;
  }

  std::optional<Comparison> judge(size_t subject, size_t test = 0) {
    return table.value().judge(subject, test,
                               [this](size_t index) -> Result& { return results[index]; });
  }

  // By default each subject is half as fast as the one before it. A speed of 0 is a failure.
  std::function<double(size_t subject, int round)> speed = [](size_t subject, int /*round*/) {
    return 64.0 / (1 << subject);
  };
  std::function<bool(size_t left, size_t right, size_t test)> run_same_test;
  std::set<size_t> failed;
  std::vector<Result> results;
  std::optional<SeriesTable> table;
};

TEST_F(SeriesTableTest, TwoEnginesGetEnoughRoundsAndNeverGate) {
  EXPECT_EQ(run({"cpu"}), 6);
  EXPECT_EQ(run({"cpu", "llama"}, {.gates = true}), default_rounds(kTests));
  const Comparison comparison = judge(1).value();
  EXPECT_EQ(comparison.verdict, Verdict::kSlower);
  EXPECT_TRUE(comparison.is_advisory && !comparison.confirmed);
}

TEST_F(SeriesTableTest, OtherEnginesChangeNothingAboutAGatingRow) {
  speed = [](size_t subject, int round) { return subject == 1 ? 1.0 + round : 1.0; };
  const int rounds = run({"cpu", "cpu"}, {.gates = true});
  const Interval alone = judge(1).value().interval.value();
  EXPECT_EQ(run({"cpu", "cpu", "llama", "llama-bench", "ollama", "cuda"}, {.gates = true}), rounds);
  EXPECT_EQ(judge(1).value().interval.value().low, alone.low);
  EXPECT_LT(judge(1).value().interval.value().high, rounds);
  EXPECT_TRUE(judge(2).value().interval);
}

TEST_F(SeriesTableTest, ASlowdownWithinAKindIsConfirmed) {
  EXPECT_EQ(run({"cpu", "cpu"}, {.gates = true}), 4 * default_rounds(kTests));
  EXPECT_TRUE(judge(1).value().confirmed);
}

TEST_F(SeriesTableTest, ABaselineThatFailsLateGivesWayToTheNextWithAllItsRounds) {
  speed = [](size_t subject, int round) {
    return subject == 0 && round == 5 ? 0 : 8.0 / (1 << subject);
  };
  const int rounds = run({"a:=cpu", "b:=cpu", "c:=cpu"}, {.gates = true});
  EXPECT_FALSE(judge(1));
  const Comparison comparison = judge(2).value();
  EXPECT_EQ(comparison.baseline, "b:=cpu");
  EXPECT_EQ(comparison.rounds, rounds);
  EXPECT_TRUE(comparison.is_advisory && !comparison.confirmed);
}

TEST(SeriesTableRoundsTest, SaysHowManyRoundsAVerdictNeeds) {
  SeriesTable table({pair_up(participants_of({"cpu", "cpu", "llama"}), {}),
                     [](size_t /*subject*/, size_t /*test*/) { return true; }},
                    2, {});
  table.add_round(0, [](size_t /*subject*/, std::optional<size_t> /*baseline*/) { return 1.0; });
  EXPECT_EQ(table.min_rounds_for_verdict(0), 7);
  EXPECT_EQ(table.min_rounds_for_verdict(2), 0);
  table.cut_short(1);
  EXPECT_EQ(table.min_rounds_for_verdict(0), 0);
}

TEST_F(SeriesTableTest, ComparesOnlyTheTestsThatBothRan) {
  run_same_test = [](size_t /*left*/, size_t /*right*/, size_t test) { return test == 1; };
  run({"cpu", "cpu"});
  EXPECT_FALSE(judge(1, 0));
  EXPECT_TRUE(judge(1, 1).value().is_advisory);
}

}  // namespace
}  // namespace dyno::test
