#include <nlohmann/json.hpp>

#include "backends/launch/scripts.h"
#include "commands/sweep/winner.h"
#include "formats/run_document.h"
#include "results/result_json.h"
#include "support/support.h"

namespace dyno::test {
namespace {

Result sampled(const char* label, Unit unit, std::vector<double> samples) {
  Result result{.label = label, .unit = unit, .samples = std::move(samples)};
  result.summarize();
  return result;
}

// Describes the winner as "LABEL LEAD", with "close" after it if it is.
std::string winner_among(const Result& first, const Result& second) {
  const std::optional<sweep::Winner> winner = sweep::find_winner({&first, &second});
  if (!winner) return "none";
  return fmt::format("{} {:.2f}{}", winner->result->label, winner->lead.value_or(0),
                     winner->is_close ? " close" : "");
}

TEST(SweepWinnerTest, IsTheHigherRateOrTheLowerTime) {
  for (const auto& [unit, expected] :
       {std::pair{Unit::kTokensPerSecond, "b 1.00"}, {Unit::kMilliseconds, "a 1.00"}}) {
    EXPECT_EQ(winner_among(sampled("a", unit, {9, 10, 11}), sampled("b", unit, {19, 20, 21})),
              expected);
    EXPECT_EQ(winner_among(sampled("a", unit, {9, 10, 19}), sampled("b", unit, {19, 20, 21})),
              std::string(expected) + " close");
  }
}

TEST(SweepWinnerTest, ClaimsNoMoreThanTheResultsShow) {
  const Result fast = sampled("a", Unit::kTokensPerSecond, {102});
  Result other = sampled("b", Unit::kTokensPerSecond, {100});
  EXPECT_EQ(winner_among(fast, other), "a 0.02 close");
  EXPECT_EQ(winner_among(fast, {.label = "failed", .status = Status::kError}), "a 0.00");
  other.record_load(Warning{WarningCode::kOtherLoad, "busy"});
  EXPECT_EQ(winner_among(fast, other), "none");
}

TEST(LaunchScriptTest, FitsOnOneLineThatAnyLoginShellPassesOn) {
  EXPECT_EQ(on_one_line("#!/bin/sh\na=1\n\n# why\nif b; then\n  c |\n  d &\nfi\nundo\n{\ne\n}\n"),
            "a=1; if b; then c | d & fi; undo; { e; }");
  EXPECT_EQ(supervisor_script().find_first_of("'\\\n"), std::string::npos);
}

TEST(LaunchScriptTest, TheSupervisorPassesOnVariablesOutputAndTheExitCode) {
  const CapturedOutput captured = run_briefly(
      supervised({{"env"}}, {"sh", "-c", "echo \"$A\"; exit 7"}, {.variables = {{"A", "b 'c'"}}}));
  EXPECT_EQ(captured.text, "b 'c'\n");
  EXPECT_EQ(captured.exit.code, 7);
}

TEST(RunDocumentTest, IsFoundInAnyLayoutAmongLogLines) {
  const Result expected{.kind = ResultKind::kBench, .basis = Basis::kEstimated, .value = 3};
  for (const char* gap : {"", "\n  ", "\r\n\t"}) {
    const std::string text =
        fmt::format("the \"schema\" is {{ odd\n{{{}\"schema\": 1, \"results\": [{}]}}\nSaved.\n",
                    gap, to_text(expected));
    const std::vector<Result> results = results_in_run_document(text, "it");
    ASSERT_EQ(results.size(), 1U) << text;
    EXPECT_TRUE(results[0].basis == Basis::kEstimated);
    EXPECT_TRUE(results_in_run_document(text.substr(0, text.rfind(']')), "it").empty());
  }
}

}  // namespace
}  // namespace dyno::test
