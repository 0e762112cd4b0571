#include <cmath>
#include <numeric>

#include "commands/common/print_run.h"
#include "results/run.h"
#include "store/result_store.h"
#include "support/recording_reporter.h"
#include "support/support.h"

namespace dyno::test {
namespace {

TEST(StatisticsTest, MatchesTheSignTestsTable) {
  for (const auto& [count, low, high] :
       {std::tuple{6, 1, 6}, {8, 1, 8}, {9, 2, 8}, {20, 6, 15}, {100, 40, 61}, {2000, 956, 1045}}) {
    std::vector<double> samples(count);
    std::iota(samples.rbegin(), samples.rend(), 1);
    const Interval interval = median_interval(samples).value();
    EXPECT_EQ(interval.low, low) << count;
    EXPECT_EQ(interval.high, high) << count;
    EXPECT_EQ(median(samples), (count + 1) / 2.0);
  }
  EXPECT_FALSE(median_interval({1, 2, 3, 4, 5}));
  EXPECT_DOUBLE_EQ(quantile({0, 10}, 0.9), 9);
}

TEST(StatisticsTest, IntervalsCoverTheMedianOfSkewedTimings) {
  Random random(1);
  for (const int count : {6, 15}) {
    int covered = 0;
    for (int trial = 0; trial < 4000; ++trial) {
      std::vector<double> samples(count);
      for (double& sample : samples) sample = std::exp(3 * random.symmetric());
      const Interval interval = median_interval(samples).value();
      if (interval.low <= 1 && 1 <= interval.high) ++covered;
    }
    EXPECT_NEAR(covered / 4000.0, 0.967, 0.015) << count;
  }
}

Run sample_run(const std::string& id, const std::string& model = "model") {
  Result decode{.kind = ResultKind::kBench,
                .backend = "cpu",
                .label = "cpu",
                .device = "Chip",
                .model = model,
                .test = TestName::parse("tg8"),
                .settings = {{"threads", 2}, {"ratio", 0.5}, {"pinned", true}},
                .unit = Unit::kTokensPerSecond,
                .samples = {38, 39, 40, 40, 41, 42},
                .ceiling = 50,
                .warnings = {{OpenEnum<WarningCode>::parse("code"), "mind this"}}};
  decode.summarize();
  const Result failed{.kind = ResultKind::kBench,
                      .backend = "llama-bench",
                      .label = "llama-bench",
                      .model = model,
                      .test = TestName::parse("tg8"),
                      .settings = {{"threads", 2}},
                      .status = Status::kTimeout,
                      .reason = "hung:\nlast \033[2Jline",
                      .unit = Unit::kTokensPerSecond};
  Run run{id,  RunCommand::kBench, "2026-01-01T00:00:00Z", {"bench", model}, {{"cpu", "Chip"}},
          true};
  run.set_results({decode, failed});
  return run;
}

TEST(OutputTest, PutsBackendsAndTheCeilingInOneTable) {
  EXPECT_EQ(render_run(sample_run("a"), Format::kTable, {}),
            R"(model, 2 threads, median tok/s of 6 rounds

backend      decode        95%       of     average
                tg8   interval  ceiling  forward ms
cpu            40.0  38.0-42.0      80%        25.0
llama-bench  timeout (see below)
ceiling        50.0                            20.0

cpu: on Chip
llama-bench: timeout: hung:
    last ?[2Jline
Note: mind this
)");
}

TEST(OutputTest, CutsATableToFitANarrowTerminal) {
  const std::string text = render_run(sample_run("a"), Format::kTable, {.width = 50});
  std::istringstream table(text.substr(0, text.find("cpu:")));
  for (std::string line; std::getline(table, line);) EXPECT_LE(line.size(), 50U) << line;
  EXPECT_THAT(text, testing::ContainsRegex("cpu .*38.0-42.0"));
}

TEST(OutputTest, KeepsUsersTextAsText) {
  const auto run = sample_run("a", "=cmd|\"x\",<b>");
  EXPECT_THAT(render_run(run, Format::kCsv, {}),
              HasSubstr(R"(,"'=cmd|""x"",<b>",tg8,0,measured,ok,,tok/s,40.0,38.0,42.0,50.0,)"));
  EXPECT_THAT(render_run(run, Format::kMarkdown, {}), testing::StartsWith(R"(=cmd\|"x",\<b\>,)"));
}

TEST(StoreTest, GivesBackWhatWasSavedLast) {
  RecordingReporter reporter;
  const TemporaryFolder folder;
  const auto first = sample_run("abc1", "'); DROP TABLE runs; --");
  {
    ResultStore store(folder / "new/results.sqlite", reporter);
    store.save(sample_run("abc1"));
    store.save(sample_run("abd2"));
    store.save(first);
  }
  ResultStore store(folder / "new/results.sqlite", reporter);
  EXPECT_EQ(render_run(store.load("ABC"), Format::kJson, {}), render_run(first, Format::kJson, {}));
  EXPECT_EQ(store.load("last").id, "abd2");
  EXPECT_THAT(failure_of([&] { store.load("ab"); }), HasSubstr("more than one"));
  EXPECT_THAT(failure_of([&] { store.load("%"); }), HasSubstr("there is no run"));
  const std::vector<RunSummary> runs = store.list(10);
  ASSERT_EQ(runs.size(), 2U);
  EXPECT_THAT(runs[1].labels, ElementsAre("cpu", "llama-bench"));
  EXPECT_EQ(runs[1].failures, 1);
}

TEST(StoreTest, PassesOverADamagedRecord) {
  RecordingReporter reporter;
  const TemporaryFolder folder;
  ResultStore store(folder / "results.sqlite", reporter);
  for (const char* id : {"a", "b"}) store.save(sample_run(id));
  Database database(folder / "results.sqlite");
  database.query("UPDATE runs SET document = '{' WHERE id = 'b'");
  database.query("UPDATE results SET document = '{}' WHERE position = 0");
  EXPECT_EQ(store.list(10).size(), 1U);
  EXPECT_EQ(store.load("a").results.size(), sample_run("a").results.size() - 1);
  EXPECT_THAT(failure_of([&] { store.load("b"); }), HasSubstr("is damaged"));
  EXPECT_THAT(reporter.warnings, ElementsAre(HasSubstr("damaged records in")));
}

}  // namespace
}  // namespace dyno::test
