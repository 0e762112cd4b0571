// The fuzz targets without a fuzzer: on what it once found, and on seeded changes to their seeds.
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "formats/bench_log.h"
#include "fuzz/targets.h"

#include "support/properties.h"
#include "support/support.h"

namespace dyno::test {
namespace {

class FuzzTest : public testing::TestWithParam<const fuzz::Target*> {};

TEST_P(FuzzTest, ReadsItsSeedsAndSurvivesPastFindings) {
  const fuzz::Target& target = *GetParam();
  for (const std::string& seed : target.seeds()) EXPECT_NO_THROW(target.read(seed)) << seed;
  for (const auto& entry : std::filesystem::directory_iterator(DYNO_TEST_DATA "/findings")) {
    if (!entry.path().filename().string().starts_with(target.name)) continue;
    EXPECT_NO_THROW(target.accepts(read_file(entry.path()).value())) << entry.path();
  }
}

TEST_P(FuzzTest, ReadsOrRefusesAnyNumberAtItsEdges) {
  for (const std::string& seed : GetParam()->seeds()) {
    if (seed.starts_with("GGUF")) continue;
    for (size_t place = 0; (place = seed.find_first_of("0123456789", place)) != std::string::npos;
         place = seed.find_first_not_of("0123456789.e", place)) {
      for (const char* number : fuzz::kEdgeNumbers) {
        const std::string input = fuzz::with_number_replaced(seed, place, number);
        EXPECT_NO_THROW(GetParam()->accepts(input)) << input;
      }
    }
  }
}

TEST_P(FuzzTest, ReadsOrRefusesAChangedSeed) {
  const std::vector<std::string> seeds = GetParam()->seeds();
  const std::vector<std::string> pieces{"",  "0", "-",  "e99",      "99999999999999999999",
                                        "|", "{", "\"", "\xff\x7f", "\n"};
  int read = 0;
  constexpr int kTrials = 500;
  expect_property(
      [&] {
        std::string input = *rc::gen::elementOf(seeds);
        for (int changes = any_of_range(1, 3); changes > 0; --changes) {
          const std::string piece = *rc::gen::elementOf(pieces);
          const int place = any_of_range(0, static_cast<int>(input.size()));
          // Half are of the same length, which keeps a binary format's counts true.
          input.replace(place, any_of_range(0, 1) == 0 ? piece.size() : any_of_range(0, 2), piece);
        }
        read += GetParam()->accepts(input) ? 1 : 0;
      },
      kTrials);
  EXPECT_GT(read, kTrials / 100) << "too few changes get past the first check";
}

INSTANTIATE_TEST_SUITE_P(Targets, FuzzTest, testing::ValuesIn(fuzz::kTargets),
                         [](const auto& target) { return std::string(target.param->name); });

TEST(PropertyTest, ATableIsReadAlikeInEveryDialect) {
  expect_property(
      [] {
        const std::string delimiter = *rc::gen::element("|", "\t", ";");
        const std::string ending = *rc::gen::element("\n", "\r\n", "\r");
        std::string text = *rc::gen::element("", "\xef\xbb\xbf");
        text += *rc::gen::element("test", "Test", " TEST ") + delimiter + "t/s" + ending;
        std::vector<double> speeds;
        for (int rows = any_of_range(1, 9); rows > 0; --rows) {
          const int hundredths = any_of_range(1, 9'999'999);
          speeds.push_back(hundredths / 100.0);
          text += fmt::format("tg{}{}{}{}{:02}{}", rows, delimiter, hundredths / 100,
                              *rc::gen::element('.', ','), hundredths % 100, ending);
        }
        std::vector<double> read;
        for (const Result& row : read_bench_log(text).results()) {
          read.push_back(row.value.value_or(0));
        }
        RC_ASSERT(read == speeds);
      },
      200);
}

TEST(PropertyTest, JsonIsReadUpToItsDepthLimitAtAnyWidth) {
  expect_property([] {
    const int depth = any_of_range(60, 68);
    const int keys = any_of_range(1, 600);
    std::string text = R"({"[{\"": 0)";
    for (int key = 1; key < keys; ++key) text += fmt::format(R"(, "{0}": {0})", key);
    text = std::string(depth - 1, '[') + text + "}" + std::string(depth - 1, ']');
    const Json json = parse_json(text);
    RC_ASSERT(json.is_discarded() == (depth > 64));
    RC_ASSERT(is_json_too_deep(text) == (depth > 64));
    RC_ASSERT(depth > 64 || std::ssize(json.flatten()) == keys);
    RC_ASSERT(parse_json(text.substr(depth - 1, text.size() - 2 * depth)).is_discarded());
  });
}

}  // namespace
}  // namespace dyno::test
