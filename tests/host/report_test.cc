#include <nlohmann/json.hpp>

#include "commands/report/history.h"
#include "commands/report/imported_pages.h"
#include "render/anonymize.h"
#include "results/run.h"
#include "support/support.h"

namespace dyno::test {
namespace {

TEST(AnonymizeTest, TakesOutHostsUsersAndPathsAndLeavesTheFigures) {
  const Json runs = {
      {"arguments", {"/mnt/my models/a.gguf", "llama-bench=ssh -- x --rpc attic:50052"}},
      {"worker1.host", "kim@cellar"},
      {"url", "http://barn:8080"}};
  Json data = {"bench '/mnt/my models/a.gguf' build/bin/llama-bench models/b.gguf",
               "cellar refused Kim; kim at barn, attic and porch; /home/lee/x: lee's",
               "10.0.0.7:50052, FE80::1%eth0, box8:22 and lab.acme.internal, '/mnt/A B/c d/e'.",
               "matmul/q4_k-64x256 at 41.2 tok/s, tg32/qkv, -ts 20/13/2, hf:own/repo, 12:30:05"};
  anonymize(data, runs, {"porch"});
  EXPECT_THAT(
      data.get<std::vector<std::string>>(),
      ElementsAre(
          "bench '[path]' [path] [path]",
          "[host] refused Kim; [user] at [host], [host] and [name]; [path]: [user]'s",
          "[host], [host], [host] and [host], '[path]'.",
          "matmul/q4_k-64x256 at 41.2 tok/s, tg32/qkv, -ts 20/13/2, hf:own/repo, 12:30:05"));
}

TEST(AnonymizeTest, FindsAHostAfterSshsFlagsAndAWindowsFolderWithASpace) {
  Json data = {
      {"arguments", {"b=ssh -p 22 -o BatchMode=yes -l kim -J gate attic b", "b=srun -w barn b"}},
      {"served_model", R"(C:\Users\Kim Lee\m.gguf)"}};
  anonymize(data, Json::array(), {});
  EXPECT_THAT(data["arguments"].get<std::vector<std::string>>(),
              ElementsAre("b=ssh -p 22 -o BatchMode=yes -l [user] -J [host] [host] b",
                          "b=srun -w [host] b"));
  EXPECT_EQ(data["served_model"].get<std::string>(), "[path]");
}

TEST(ImportedPagesTest, AddAListOnlyIfTheMatrixWouldHideAResult) {
  const Result speed{.kind = ResultKind::kBench,
                     .label = "a",
                     .test = TestName::parse("tg8"),
                     .unit = Unit::kTokensPerSecond,
                     .value = 2};
  Result other = speed;
  other.label = "b";
  EXPECT_EQ(imported_report_pages({.results = {speed, other}}).size(), 1U);
  EXPECT_EQ(imported_report_pages({.results = {speed, other, speed}}).size(), 2U);
}

TEST(HistoryTest, MarksOnlyWhatIsKnownToBeARegression) {
  std::vector<dyno::Run> runs;
  for (const double speed : {100, 92, 50, 48}) {
    Result result{.kind = ResultKind::kBench,
                  .backend = "cpu",
                  .test = TestName::parse("tg8"),
                  .unit = Unit::kTokensPerSecond,
                  .samples = std::vector(6, speed)};
    result.summarize();
    runs.emplace_back().set_results({result});
  }
  runs[3].comparisons = {{.candidate = runs[3].results[0].id, .ratio = 0.95, .confirmed = true}};
  runs.push_back(runs[0]);
  runs.back().machine.set(fact_key::kCpu, "another");
  const std::vector<History> histories = histories_of({{runs[0]}}, runs);
  std::vector<std::string> marks;
  for (const HistoryPoint& point : histories.at(0).points) marks.push_back(point.regression);
  EXPECT_THAT(marks, ElementsAre("", "", HasSubstr("46% slower"), HasSubstr("5% slower")));
}

}  // namespace
}  // namespace dyno::test
