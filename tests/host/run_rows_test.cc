#include "results/run_rows.h"

#include <nlohmann/json.hpp>

#include "commands/common/print_run.h"
#include "render/anonymize.h"
#include "results/result_json.h"
#include "results/run.h"
#include "store/result_store.h"
#include "support/recording_reporter.h"
#include "support/support.h"

namespace dyno::test {
namespace {

Run reread(const Run& run) {
  auto copy = run_with_findings(run).get<Run>();
  set_result_rows(copy, result_rows_to_json(run).get<std::vector<Result>>());
  return copy;
}

Result tuning_row(const char* test, int64_t threads, Properties metrics) {
  return {.kind = ResultKind::kTune,
          .model = "m",
          .test = TestName::parse(test),
          .settings = {{"threads", threads}},
          .unit = Unit::kMicroseconds,
          .value = 2,
          .metrics = std::move(metrics)};
}

// Reads `rows` as a stored `tune` run, and checks that it gives the same JSON back.
Run stored_tuning(std::vector<Result> rows) {
  Run flat{.id = "r", .command = RunCommand::kTune};
  flat.set_results(std::move(rows));
  Run typed = reread(flat);
  EXPECT_EQ(run_document(typed), run_document(flat));
  return typed;
}

// Has a probe's result, two ranked models (the first on two backends), and a failure.
Run run_with_prediction(const std::string& label) {
  const Forecast fits{.model = "a",
                      .backend = "llama-bench",
                      .label = label,
                      .offload = GpuOffload{3, 0},
                      .fit = Fit::kFits,
                      .memory = {{"host", {1, 2, 3, 1}, 100}, {"card", {4, 5, 6, 3}, 100, 10}},
                      .max_context = 256,
                      .speeds = {{.test = {SpeedTest::Phase::kDecode, 8, 16},
                                  .tokens_per_second = 5,
                                  .error_band = {4, 6},
                                  .work = {{"work_weights", 7.0}}}},
                      .check_command = "llm-dyno bench a --backend " + label};
  Forecast unknown = fits;
  unknown.fit = Fit::kUnknown;
  unknown.max_context.reset();
  unknown.why_no_max_context = "no memory is known";
  Run run{.id = "r", .command = RunCommand::kCheckup, .complete = true};
  run.prediction = {.models = {{{fits, unknown}, 16, true}, {{fits}, 16, false}},
                    .failures = {{"b", "llama-bench", label, Status::kError, label + " failed"}},
                    .assumptions = {"an idle machine"},
                    .disturbance = Warning{WarningCode::kOtherLoad, "busy"}};
  run.set_results({{.kind = ResultKind::kProbe}});
  return run;
}

TEST(RunRowsTest, APredictionsRowsFollowTheResultsAndAreRegrouped) {
  RecordingReporter reporter;
  const auto run = run_with_prediction("llama-bench");
  const Json rows = result_rows_to_json(run);
  ASSERT_EQ(rows.size(), 17U);
  EXPECT_EQ(rows[16]["id"], "r-17");
  EXPECT_EQ(rows[3]["value"], 7.0) << "the KV cache of both devices";
  EXPECT_EQ(rows[5]["metrics"]["disturbed"], true);
  EXPECT_EQ(rows[6]["metrics"]["meets_need_if_it_fits"], true);
  EXPECT_EQ(rows[11]["metrics"]["rank"], 2);

  const TemporaryFolder folder;
  ResultStore store(folder / "results.sqlite", reporter);
  store.save(run);
  const auto loaded = store.load("r");
  EXPECT_EQ(loaded.results.size(), 1U);
  ASSERT_EQ(loaded.prediction.models.size(), 2U);
  EXPECT_EQ(loaded.prediction.models[0].forecasts.size(), 2U);
  EXPECT_TRUE(loaded.disturbance());
  EXPECT_EQ(run_document(loaded), run_document(run));
}

TEST(RunRowsTest, APredictionWithAnUnknownKeyIsKeptWholeAsRows) {
  auto run = run_with_prediction("llama-bench");
  Json rows = result_rows_to_json(run);
  rows[2]["settings"]["zones"] = 4;
  set_result_rows(run, rows.get<std::vector<Result>>());
  EXPECT_EQ(result_rows_to_json(run), rows);
}

TEST(RunRowsTest, SecretsAndPathsInAPredictionAreHidden) {
  const auto run = run_with_prediction("llama-bench=/srv/vault/bench --hf-token swordfish1234");
  EXPECT_THAT(render_run(run, Format::kJson, {}), testing::Not(HasSubstr("swordfish")));
  const auto anonymous = anonymized(run, {});
  EXPECT_EQ(anonymous.prediction.models.size(), 2U);
  EXPECT_THAT(render_run(anonymous, Format::kJson, {}), testing::Not(HasSubstr("vault")));
}

TEST(RunRowsTest, TunedShapesAreGroupedByThreadCountOrByProfile) {
  Properties plan{{"plan", "tiled"},
                  {"heuristic_plan", "streamed"},
                  {"change", "tiled"},
                  {"heuristic_us", 3.0},
                  {"gain", 1.5},
                  {"tuning_ms", 9.0},
                  {"candidates", 4},
                  {"trial", "matmul/x"},
                  {"from_a_later_release", 1}};
  const auto tuned =
      stored_tuning({tuning_row("dense/a", 1, plan), tuning_row("dense/b", 1, {}),
                     tuning_row("cached-start", 1, {}), tuning_row("dense/a", 2, plan)});
  ASSERT_EQ(tuned.tunings.size(), 2U);
  EXPECT_EQ(tuned.tunings[0].shapes.at(0).choice.value().gain, 1.5);
  EXPECT_FALSE(tuned.tunings[0].shapes.at(1).choice);
  EXPECT_EQ(tuned.tunings[0].cached_start, "r-3");
  EXPECT_EQ(tuned.tunings[1].cached_start, "");

  plan["applies"] = false;
  std::vector<Result> rows(3, tuning_row("dense/a", 1, plan));
  rows[2].source = "other.json";
  const auto listed = stored_tuning(rows);
  EXPECT_TRUE(listed.tunings.empty());
  ASSERT_EQ(listed.profiles.size(), 2U);
  EXPECT_EQ(listed.profiles[0].shapes.size(), 2U);
  EXPECT_FALSE(listed.profiles[0].applies);
}

TEST(RunRowsTest, ASearchsTotalsComeFromItsFirstRow) {
  const auto run =
      stored_tuning({tuning_row("tg8", 1,
                                {{"stage", "confirmation"},
                                 {"changes", "the defaults"},
                                 {"search_runs", 12},
                                 {"search_seconds", 3.5}}),
                     tuning_row("tg8", 1, {{"stage", "search"}, {"changes", "threads=1"}})});
  const SearchOutcome& search = run.search.value();
  EXPECT_EQ(search.cost.value().runs, 12);
  EXPECT_FALSE(search.grid_cost);
  EXPECT_EQ(search.trials.at(1).stage, SearchStage::kSearch);
  EXPECT_TRUE(run.tunings.empty());
}

}  // namespace
}  // namespace dyno::test
