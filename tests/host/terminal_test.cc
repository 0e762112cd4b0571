#include "base/text.h"
#include "render/cells.h"
#include "render/table.h"
#include "support/support.h"

namespace dyno::test {
namespace {

TEST(TerminalTest, WrapsAtWordsAndKeepsACommandWhole) {
  EXPECT_EQ(wrap_at_words("one two three four", 9), "one two\n  three\n  four");
  EXPECT_EQ(wrap_at_words("see /a/very/long/path now", 9), "see\n  /a/very/long/path\n  now");
  EXPECT_EQ(wrap_at_words("Use: llm-dyno show 12", 18), "Use:\n  llm-dyno show 12");
  EXPECT_EQ(wrap_at_words("Try 'llm-dyno tune M' now", 20), "Try\n  'llm-dyno tune M'\n  now");
  EXPECT_EQ(render_terminal({.notes = {"aaa bbb ccc\nquoted line stays"}}, {8}),
            "aaa bbb\n  ccc\n    quoted line stays\n");
}

TEST(TerminalTest, DropsAnExpendableColumnOnlyIfThatAvoidsASplit) {
  const Page page{.table = {{{"key"}, {"one"}, {.title = "extra", .is_expendable = true}, {"two"}},
                            {{"a", "1", "x", "2"}}}};
  EXPECT_EQ(render_terminal(page, {20}), "key  one  extra  two\na    1    x      2\n");
  EXPECT_EQ(render_terminal(page, {19}), "key  one  two\na    1    2\n");
  EXPECT_THAT(render_terminal(page, {10}), testing::HasSubstr("extra"));
}

TEST(TerminalTest, EmptyColumnsGoAndACellThatRunsOnStays) {
  Table table{{{"key"}, {"none"}, {"some"}, {"more"}, {"blank"}},
              {{"a", "-", "1", "2", ""}, {"b", "failed"}}};
  table.remove_empty_columns();
  EXPECT_EQ(render_terminal({.table = table}, {}), "key  some  more\na    1     2\nb    failed\n");
}

TEST(TerminalTest, SaysOnceWhatSeveralBackendsShare) {
  const dyno::Run run{.complete = true,
                      .results = {{.label = "a", .status = Status::kError, .reason = "no room"},
                                  {.label = "b", .status = Status::kError, .reason = "no room"}},
                      .advice = {{AdviceCode::kRoof, "a", "It reaches 3% (2-4%). Tune it. See a."},
                                 {AdviceCode::kRoof, "b", "It reaches 5% (4-6%). Tune it."}}};
  EXPECT_THAT(advice_notes(run), ElementsAre("It reaches 3% (2-4%) on a and 5% (4-6%) on b.",
                                             "a, b: Tune it.", "a: See a."));
  EXPECT_THAT(problem_notes(run), ElementsAre("a, b: error: no room"));
}

TEST(TerminalTest, ASharedSentenceFollowsThoseThatLeadToIt) {
  const dyno::Run run{.advice = {{AdviceCode::kRoof, "a", "Its cache is 2 GB. Halve it."},
                                 {AdviceCode::kRoof, "b", "Its cache is 3 GB. Halve it."}}};
  EXPECT_THAT(advice_notes(run),
              ElementsAre("a: Its cache is 2 GB.", "b: Its cache is 3 GB.", "a, b: Halve it."));
}

TEST(TerminalTest, ACountMayEndInK) {
  EXPECT_EQ(parse_scaled_count(" 32K "), 32768);
  for (const char* bad : {"k", "-1k", "1.5k", "9223372036854775807k"}) {
    EXPECT_EQ(parse_scaled_count(bad), std::nullopt) << bad;
  }
}

TEST(TerminalTest, SuggestsOnlyWhatIsClose) {
  const std::vector<std::string> flags{"--format", "--threads", "--backend"};
  EXPECT_EQ(closest_word("--thraeds", flags), "--threads");
  EXPECT_EQ(closest_word("--Backends", flags), "--backend");
  for (const char* far : {"--port", "--temp", "-x"}) {
    EXPECT_EQ(closest_word(far, flags), std::nullopt) << far;
  }
}

}  // namespace
}  // namespace dyno::test
