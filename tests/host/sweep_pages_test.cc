#include "commands/sweep/sweep_pages.h"

#include <nlohmann/json.hpp>

#include "commands/report/report_charts.h"
#include "support/support.h"

namespace dyno::test {
namespace {

Result swept_speed(const char* label, const char* variant, const std::vector<double>& samples) {
  return {
      .kind = ResultKind::kBench,
      .label = label,
      .model = "m",
      .test = TestName::parse("tg8"),
      .settings = {{"variant", variant}, {"build_commit", "abc"}, {"worker1.rpc_version", "3.6"}},
      .unit = Unit::kTokensPerSecond,
      .value = median(samples),
      .samples = samples,
      .metrics = {{"worker1.round_trip_ms", 0.25}}};
}

TEST(SweepPagesTest, NamesSettingsOnlyWhereTheyClearlyWin) {
  const dyno::Run run{
      .command = RunCommand::kSweep,
      .complete = true,
      .results = {swept_speed("a", "fa1", {119, 120, 121}), swept_speed("a", "fa0", {99, 100, 101}),
                  swept_speed("b", "fa1", {70, 90, 91}), swept_speed("b", "fa0", {74, 75, 76}),
                  swept_speed("c", "fa1", {60}), swept_speed("c", "fa0", {30})}};
  const RunPages pages = pages_of(run, Medium::kReport);
  EXPECT_THAT(pages.conclusion, ElementsAre("Of 2 speed tests, a is the fastest in 2."));
  ASSERT_EQ(pages.results.size(), 4U);
  EXPECT_THAT(pages.results[0].table.rows[0], testing::Contains("120 ± 0.8%"));
  EXPECT_THAT(pages.results[1].table.rows, ElementsAre(ElementsAre("a", "tg8", "fa1", "+20%")));
  EXPECT_THAT(pages.results[1].notes,
              ElementsAre("In 2 tests, no settings were clearly the best."));
  EXPECT_THAT(pages.results[2].table.rows[0], testing::Contains("abc"));
  EXPECT_THAT(pages.results[3].table.rows[0], ElementsAre("a", "1", "3.6", "0.250"));
  EXPECT_EQ(charts_of({run}).at(0).at("bars").size(), 6U);
}

}  // namespace
}  // namespace dyno::test
