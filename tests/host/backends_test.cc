#include "backends/llama_bench/command.h"
#include "base/text.h"
#include "formats/llama_bench_json.h"
#include "protocol/messages.h"
#include "support/support.h"

namespace dyno::test {
namespace {

constexpr std::string_view kHelp = R"(
  -o, --output <csv|json|jsonl|md|sql>  (default: md)
  -d, --n-depth <n>                     (default: 0)
  -dev, --device <dev0/dev1/...>        (default: auto)
  -ctk, --cache-type-k <t>              (default: f16)
  -ctv, --cache-type-v <t>              (default: f16)
  -fa, --flash-attn <0|1>               (default: 0)
)";

std::vector<std::string> words_for(const std::string& command, const Workload& workload,
                                   std::string_view help = kHelp) {
  return LlamaBenchCommand(command).for_round(workload, LlamaBenchDialect(std::string(help))).words;
}

TEST(LlamaBenchCommandTest, SpellsFlagsAsTheBuildsHelpDoes) {
  const Workload deep{"/m.gguf", 4, TensorType::kQ8_0, {8, 16}, {}, {0, 64}};
  EXPECT_EQ(
      join(words_for("llama-bench", deep), " "),
      "llama-bench -m /m.gguf -p 8,16 -n 0 -d 0,64 -r 1 -t 4 -fa 1 -ctk q8_0 -ctv q8_0 -o jsonl");
  const std::string_view other =
      "-o, --output <csv|json|md|sql>\n-dev, --device <x>\n-fa, --flash-attn <on|off|auto>";
  EXPECT_EQ(join(words_for("llama-bench", {"/m.gguf", 4, TensorType::kF16, {}, {2}}, other), " "),
            "llama-bench -m /m.gguf -p 0 -n 2 -r 1 -t 4 -o json");
  EXPECT_THAT(failure_of<Unavailable>([&] { words_for("llama-bench", deep, other); }),
              HasSubstr("no -d flag"));
}

TEST(LlamaBenchCommandTest, GivesIkLlamaCppADepthAsAnUntimedPrompt) {
  const Workload deep{"/m.gguf", 4, TensorType::kF16, {8}, {2, 4}, {64}};
  EXPECT_EQ(join(words_for("ik", deep, "-gp <pp,tg>"), " "),
            "ik -m /m.gguf -p 0 -n 0 -gp 64,2 -gp 64,4 -r 1 -t 4 -o json");
  const LlamaBenchRow row =
      parse_llama_bench_json(R"({"n_prompt": 64, "n_gen": 2, "avg_ts": 9.5, "test": "tg2@pp64"})")
          .at(0);
  EXPECT_EQ(std::tuple(row.prompt_tokens, row.generated_tokens, row.depth), std::tuple(0, 2, 64));
}

TEST(LlamaBenchCommandTest, TellsALaunchersFlagsFromTheProgramsOwn) {
  const Workload workload{"/m.gguf", 4, TensorType::kF16, {8}, {2}};
  EXPECT_THAT(words_for("srun -n 1 -t 5 /opt/llama-bench", workload), testing::Contains("4"));
  EXPECT_THAT(words_for("nice -n 5 llama-bench -t 9 -fa 0", workload),
              testing::Not(testing::Contains("4")));
  EXPECT_THAT(words_for("llama-bench -fa 0", workload), testing::Contains("-fa").Times(1));
  EXPECT_THAT(failure_of<UsageError>([] { LlamaBenchCommand("llama-bench -p 64"); }),
              HasSubstr("take -p out"));
  EXPECT_TRUE(LlamaBenchCommand("docker exec box llama-bench").runs_elsewhere());
  EXPECT_FALSE(LlamaBenchCommand("nice llama-bench").runs_elsewhere());
  for (const char* remote : {"ssh box llama-bench", "adb shell llama-bench",
                             "docker --host=tcp://box exec c llama-bench",
                             R"(sh -c 'ssh box llama-bench "$@"' llama-bench)"}) {
    EXPECT_EQ(LlamaBenchCommand(remote).workers(), Workers::Kind::kRemote) << remote;
  }
}

TEST(LlamaBenchDialectTest, SpellsOneJobForEachBuild) {
  const LlamaBenchJob job{.model = "m",
                          .generation_sizes = {2},
                          .settings = {{"cpu_experts", "3"},
                                       {"flash_attention", "1"},
                                       {"mmap", "0"},
                                       {"kv_type", "q8_0"}},
                          .output = LlamaBenchJob::Output::kJsonAndTable};
  EXPECT_EQ(join(LlamaBenchDialect::recent().arguments(job, {}), " "),
            "-m m -p 0 -n 2 -ncmoe 3 -fa on -lm none -ctk q8_0 -ctv q8_0 -o jsonl -oe md");
  const LlamaBenchDialect fork("--n-cpu-moe <n>\n-fa <0|1>\n-mmp <0|1>\n-ctk <t>\n-gp <pp,tg>");
  EXPECT_EQ(join(fork.arguments(job, {"--cache-type-v", "f16"}), " "),
            "-m m -p 0 -n 2 --n-cpu-moe 3 -fa 1 -mmp 0 -ctk q8_0");
  EXPECT_FALSE(fork.can_time({SpeedTest::Phase::kPrefill, 8, 64}));
  EXPECT_TRUE(fork.can_time({SpeedTest::Phase::kDecode, 8, 64}));
  EXPECT_THAT(failure_of<Unavailable>([&] { LlamaBenchDialect().arguments(job, {}); }),
              HasSubstr("no -ncmoe flag"));
}

TEST(LlamaBenchJsonTest, KeepsEveryCompleteRowAmongLogsAndAfterACrash) {
  const std::vector<LlamaBenchRow> rows = parse_llama_bench_json(R"(loading "model {
[
  {"cpu_info": "Chip  ", "gpu_info": "", "backends": "BLAS", "model_filename": "a}\"b",
   "n_prompt": 512, "n_gen": 0, "avg_ts": 70.5, "new_flag": true, "samples_ts": [70.5]},
  {"gpu_info": "Card", "backends": "CUDA,RPC", "n_gpu_layers": 99, "n_gen": 8, "n_depth": 4, "avg_ts": 9},
  {"gpu_info": "Old card", "cuda": true, "n_gen": 8, "avg_ts": 9},
  {"n_gen": 16, "avg_)");
  ASSERT_EQ(rows.size(), 3U);
  EXPECT_EQ(rows[0].device, "Chip");
  EXPECT_EQ(rows[0].prompt_tokens, 512);
  EXPECT_EQ(rows[0].tokens_per_second, 70.5);
  EXPECT_EQ(rows[0].settings, (Properties{{"backends", "BLAS"}, {"new_flag", true}}));
  EXPECT_TRUE(rows[0].on_local_cpu);
  EXPECT_EQ(rows[1].device, "Card");
  EXPECT_EQ(rows[1].depth, 4);
  EXPECT_FALSE(rows[1].on_local_cpu);
  EXPECT_FALSE(rows[2].on_local_cpu);
}

TEST(ProtocolTest, KeepsItsWireForm) {
  EXPECT_EQ(
      protocol::encode(protocol::Load{"a\nb", 2, "f16", 9}),
      R"({"type":"load","model":"a\nb","threads":2,"kv_type":"f16","context":9,"lora":"","sequences":1,"profiles":"","settings":{}})");
  const auto message = protocol::decode(R"({"type":"measured","seconds":1.5,"added_later":[]})");
  EXPECT_EQ(std::get<protocol::Measured>(message).seconds, 1.5);
  for (const char* line : {"", "[]", R"({"type":"measured"})",
                           R"({"type":"measured","seconds":"x"})", R"({"type":"x"})"}) {
    EXPECT_THAT(failure_of([&] { protocol::decode(line); }), HasSubstr("message")) << line;
  }
}

}  // namespace
}  // namespace dyno::test
