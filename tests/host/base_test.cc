#include <csignal>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/os/child_process.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "support/support.h"

namespace dyno::test {
namespace {

ProcessCommand shell(const std::string& script) {
  return {{"sh", "-c", script}};
}

TEST(TextTest, SplitsWordsAsAShellWouldAndExpandsNothing) {
  EXPECT_THAT(split_words(R"( run  'a b' "c \"d\" \e" f\ g '' $HOME;x `y` )"),
              ElementsAre("run", "a b", R"(c "d" \e)", "f g", "", "$HOME;x", "`y`"));
  EXPECT_THAT(failure_of<UsageError>([] { split_words("a 'b"); }), HasSubstr("never closed"));
}

TEST(TextTest, KeepsControlCharactersFromTheTerminal) {
  EXPECT_EQ(printable("a\033[2Jb\r\né\xc2\x9b"), "a?[2Jb\né?");
}

TEST(TextTest, FindsACharacterThatIsCutOff) {
  EXPECT_EQ(complete_utf8_length("a🙂"), 5U);
  EXPECT_EQ(complete_utf8_length("a\xf0\x9f\x99"), 1U);
  EXPECT_EQ(complete_utf8_length("\x99"), 1U);
}

TEST(TextTest, DecodesWhatEditorsSave) {
  using namespace std::string_view_literals;
  EXPECT_EQ(decode_text_file("\xef\xbb\xbfé\r\n🙂\r"), "é\n🙂\n");
  EXPECT_EQ(decode_text_file("\xff\xfe\xe9\0\r\0\n\0\x3d\xd8\x42\xde"sv), "é\n🙂");
  EXPECT_EQ(decode_text_file("\xfe\xff\0\xe9\xd8\x3d\xde\x42"sv), "é🙂");
  EXPECT_EQ(decode_text_file("5 \xb5s"), "5 µs");
  EXPECT_EQ(decode_text_file(""), "");
}

TEST(TextTest, DecodesDamagedAndLongFiles) {
  using namespace std::string_view_literals;
  EXPECT_EQ(decode_text_file("\xff\xfe\x3d\xd8x\0y"sv), "\uFFFDx");
  EXPECT_EQ(decode_text_file("\xc0\xaf"), "À¯");  // An overlong form is not UTF-8.
  const std::string latin1(200'000, '\xe9');
  const std::string utf8 = replace_all(latin1, "\xe9", "é");
  EXPECT_TRUE(decode_text_file(latin1) == utf8);
  EXPECT_TRUE(decode_text_file("x" + utf8) == "x" + utf8);
}

TEST(TextTest, CountsTerminalColumns) {
  EXPECT_EQ(display_width("µs"), 2U);
  EXPECT_EQ(display_width("通义🙂"), 6U);
  EXPECT_EQ(display_width("e\u0301"), 1U);
  EXPECT_EQ(display_width("ｱ"), 1U);
  EXPECT_EQ(display_width("a\xff\xe3"), 3U);
}

TEST(UnitsTest, PrintsThreeSignificantDigits) {
  EXPECT_EQ(format_number(0.012345), "0.0123");
  EXPECT_EQ(format_number(99.96), "100");
  EXPECT_EQ(format_number(12345.6), "12346");
  EXPECT_EQ(format_bytes(3 * kGibibyte / 2), "1.50 GiB");
}

TEST(JsonTest, RefusesDeepNestingButNotBracketsInText) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_FALSE(parse_json(nested(64)).is_discarded());
  EXPECT_TRUE(parse_json(nested(65)).is_discarded());
  EXPECT_TRUE(parse_json("\"\\\"" + nested(100) + "\"").is_string());
}

TEST(JsonTest, TellsDeepNestingFromASyntaxError) {
  EXPECT_TRUE(is_json_too_deep(std::string(65, '[')));
  EXPECT_FALSE(is_json_too_deep(std::string(64, '[')));
  EXPECT_EQ(to_text(parse_json(R"( {"b": 1, "a": [2]} )")), R"({"b":1,"a":[2]})");
}

TEST(FilesTest, AnUnfinishedWriteLeavesTheOldFileAndNothingElse) {
  const TemporaryFolder folder;
  const Path path = folder.write("file", "abc");
  AtomicFile(path).write("new");
  EXPECT_EQ(sha256_of_file(path),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  EXPECT_THAT(failure_of([&] { require_disk_space(folder / "new/file", int64_t{1} << 60); }),
              HasSubstr("disk space"));
}

TEST(ChildProcessTest, ExchangesLinesLargerThanAPipe) {
  ChildProcess child({{"cat"}});
  const Deadline deadline(60);
  const std::string line(kMebibyte, 'x');
  child.send_line(line);
  EXPECT_EQ(child.read_line(deadline), line);
  EXPECT_TRUE(child.wait(deadline).succeeded());
}

TEST(ChildProcessTest, ReportsACrashWithTheEndOfAFloodedStandardError) {
  ChildProcess child(
      shell("yes noise | head -n 200000 >&2; echo last words >&2; printf partial; kill -KILL $$"));
  const Deadline deadline(60);
  EXPECT_EQ(child.read_line(deadline), "partial");
  EXPECT_EQ(child.read_line(deadline), std::nullopt);
  EXPECT_EQ(child.wait(deadline).signal, SIGKILL);
  EXPECT_THAT(child.explain("it crashed"), testing::EndsWith("noise\nlast words"));
  EXPECT_LT(child.explain("it crashed").size(), 200U);
}

TEST(ChildProcessTest, DoesNotWaitForWhatTheChildLeftRunning) {
  ChildProcess child(shell("sleep 600 & echo done"));
  EXPECT_EQ(child.read_line(Deadline(60)), "done");
  EXPECT_EQ(child.read_line(Deadline(60)), std::nullopt);
  EXPECT_TRUE(child.wait(Deadline(60)).succeeded());
}

TEST(ChildProcessTest, EnforcesItsLimits) {
  EXPECT_THAT(
      failure_of<Timeout>([] { ChildProcess(shell("sleep 600")).read_line(Deadline(0.1)); }),
      HasSubstr("did not finish"));
  EXPECT_THAT(failure_of([] {
                ChildProcess({{"cat", "/dev/zero"}}).read_line(Deadline(60));
              }),
              HasSubstr("16 MiB"));
  EXPECT_THAT(failure_of<Unavailable>([] { ChildProcess({{"no-such-program"}}); }),
              HasSubstr("cannot run"));
}

}  // namespace
}  // namespace dyno::test
