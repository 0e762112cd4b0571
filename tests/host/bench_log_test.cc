#include "formats/bench_log.h"

#include "formats/log_name.h"
#include "support/support.h"

namespace dyno::test {
namespace {

// Each result on a line, as "TEST@DEPTH=VALUE" or its cause.
std::vector<std::string> log_summary(std::string_view text, std::string_view name = "") {
  std::vector<std::string> lines;
  for (const Result& result : read_bench_log(text, name).results()) {
    lines.push_back(result.value ? fmt::format("{}@{}={}", result.test, result.depth, *result.value)
                                 : result.metrics.text(metric_key::kCause));
  }
  return lines;
}

constexpr std::string_view kPastedTable =
    "| model | ngl | zz | test | t/s |\n|---|--:|-|-|-|\n| m | 9 | a | pp 512 | 1200.50 ± 3.00 "
    "|\n| m | 9 | a | tg32 @ d64 | 9.25 ± 0.50 |\n";

TEST(BenchLogTest, ReadsTheSameRowsInEveryForm) {
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): long texts go on over several lines.
  for (const std::string_view text : std::initializer_list<std::string_view>{
           kPastedTable,
           ("me: look\n> | Test | T/S |\n> |-|-|\n> | pp512 | **1,200.50 +/- 3** | wow\n> | "
            "tg32@pp64 | 9,25 ┬▒ 0,50 |\n\n| a | b |\n|-|-|\n| 1 | 2 |\n"),
           "test |\u00a0t/s\n-|-\npp512 |\u00a01200.5\ntg32 @ d64 | 9.25\n",
           "test\tt/s\r\npp512\t1200.50 ± 3.00\r\n\x1b[32mtg32 @ d64\t9.25\x1b[0m\r\n",
           "gpu_info,n_prompt,n_gen,n_depth,avg_ts\n\"a, "
           "\"\"b\"\"\",\"512\",\"0\",\"0\",\"1200.5\"\nc,0,32,64,9.25\n",
           "sep=;\navg_ts;n_gen;n_prompt;n_depth;\n1.200,5;0;512;0;\n9,25;32;0;64,0;\n;;;;\n",
           "model;test;t/s\nm;pp512;1 200,5\nm;tg32@d64;9,25\nTotal;;1209,75\n",
           "INSERT INTO test (build_commit, n_prompt, avg_ts) VALUES ('it's', '512', '1200.5');\n"
           "INSERT INTO llama_bench (build_commit, n_gen, n_depth, avg_ts) VALUES ('', '32', '64', "
           "'9.25');\n",
           "[\n{\"n_prompt\": 512,\n\"avg_ts\": 1200.5},\n{\"n_gen\": 32, \"n_depth\": 64, "
           "\"avg_ts\": 8, \"samples_ts\": [1, 9.25, 14]}\n]\n",
           "| m | 1 GiB | 1 B | CPU | pp512 | 1200.50 ± 1 |\n\nbuild: a (1)\n| m | 1 GiB | 1 B | "
           "CPU | 2 | tg32 @ d64 | 9.25 ± 0 |\n",
           "| ot | test | t/s |\n| (a|b)=CPU | pp512 | 1200.5 |\n| none | tg32 @ d64 | 9.25 |\n"}) {
    EXPECT_THAT(log_summary(text), ElementsAre("pp512@0=1200.5", "tg32@64=9.25")) << text;
  }
  // NOLINTEND(bugprone-suspicious-missing-comma)
}

TEST(BenchLogTest, KeepsUnknownColumnsAndTheFootersBuild) {
  const Result row =
      read_bench_log(fmt::format("{}\nbuild: 123456 (7)\n", kPastedTable)).rows.at(1);
  EXPECT_EQ(
      row.settings,
      (Properties{
          {"n_gpu_layers", 9}, {"zz", "a"}, {"build_commit", "123456"}, {"build_number", 7}}));
  EXPECT_EQ(row.metrics.get(metric_key::kStddev), 0.5);
  EXPECT_EQ(row.model, "m");
}

TEST(BenchLogTest, ReadsBothPhasesOfBatchedAndSweepBench) {
  const BenchLog batched = read_bench_log(
      "main: n_kv_max = 9, n_ubatch = 4\n| PP | TG | B | N_KV | S_PP t/s | S_TG t/s |\n| 128 | 32 "
      "| 2 | 320 | 50.5 | 7 |\n");
  EXPECT_EQ(batched.rows.at(1).settings,
            (Properties{{"n_kv_max", 9}, {"n_ubatch", 4}, {"parallel", 2}}));
  EXPECT_EQ(batched.rows.at(1).depth, 128);
  EXPECT_THAT(log_summary(R"({"pp": 512, "tg": 128, "n_kv": 1024, "speed_pp": 40, "speed_tg": 7})"),
              ElementsAre("pp512@1024=40", "tg128@1024=7"));
}

TEST(BenchLogTest, TellsAFailedLogFromAPastedTable) {
  const auto ending = [](std::string_view after, std::string_view name) {
    return log_summary(fmt::format("{}{}", kPastedTable, after), name).back();
  };
  EXPECT_EQ(ending("", "pasted.log"), "tg32@64=9.25");
  EXPECT_EQ(ending("The old driver gave a Segmentation fault.", ""), "tg32@64=9.25");
  EXPECT_EQ(ending("", "m__env.log"), "cut-off");
  EXPECT_EQ(ending("| m | 9 | a | tg64 | 9.", "pasted.md"), "cut-off");
  EXPECT_EQ(ending("rocBLAS error: none found\nbuild: a (1)\nI had a GPU Hang once.", "m__env.log"),
            "tg32@64=9.25");
  EXPECT_EQ(ending("main: error: failed to load model\ncudaMalloc failed: out of memory\n", ""),
            "out-of-memory");
  EXPECT_EQ(ending(fmt::format("GPU Hang\n{}build: a (1)\n", kPastedTable), ""), "gpu-hang");
  EXPECT_THAT(log_summary("", "m__env.log"), ElementsAre("cut-off"));
  EXPECT_THAT(log_summary("[\n{\"n_gen\": 8, \"avg_ts\": 2}"), ElementsAre("tg8@0=2", "cut-off"));
  EXPECT_THAT(log_summary("{\"n_gen\": 8, \"avg_ts\": 2}\n{\"n_gen\": 9, \"av"),
              ElementsAre("tg8@0=2", "cut-off"));
  EXPECT_THAT(log_summary("n_gen;avg_ts\n8;2.413.341\n"), ElementsAre("no-speed"));
}

TEST(BenchLogTest, NeverMisreadsARowThatIsCutShort) {
  for (size_t length = 0; length < kPastedTable.size(); ++length) {
    for (const Result& row : read_bench_log(kPastedTable.substr(0, length)).rows) {
      EXPECT_THAT(row.value.value_or(0), testing::AnyOf(1200.5, 9.25)) << length;
    }
  }
}

TEST(LogNameTest, GivesTheModelTheEnvironmentAndSettings) {
  const std::string text = "Q-3.5-00001-of-00002__rocm7.1__longctx64__fa1__kv_type-q8_0__rpc.log";
  const LogName name = parse_log_name(text).value_or(LogName{});
  EXPECT_EQ(name.text(), text);
  Result result;
  name.apply(result);
  EXPECT_EQ(result.model + " " + result.label, "Q-3.5 rocm7.1");
  EXPECT_EQ(result.settings,
            (Properties{{"flash_attn", 1}, {"kv_type", "q8_0"}, {"variant", "fa1 kv_type-q8_0"}}));
  EXPECT_FALSE(parse_log_name("2025_strix_rpc.md"));
}

TEST(LogNameTest, KnowsWhenRpcDidNoWork) {
  const auto worked = [](Properties settings) {
    settings.emplace("backends", "CUDA,RPC");
    return why_rpc_did_no_work({.settings = settings}, 2).empty();
  };
  EXPECT_TRUE(worked({{"tensor_split", "0.00"}, {"devices", "auto"}}));
  EXPECT_TRUE(worked({{"tensor_split", "0.00/1.00/1.00"}}));
  EXPECT_FALSE(worked({{"tensor_split", "0.00/0.00/1.00"}}));
  EXPECT_FALSE(worked({{"devices", "CUDA0"}}));
}

}  // namespace
}  // namespace dyno::test
