#include "formats/import_formats.h"

#include "formats/failure_signs.h"
#include "support/support.h"

namespace dyno::test {
namespace {

using testing::IsEmpty;

// Each result as "LABEL TEST@DEPTH=VALUE", with its cause in place of a value if it failed.
std::vector<std::string> imported(const std::string& text, const std::string& name = "pasted.md") {
  std::vector<std::string> lines;
  for (const Result& result : results_in_log(text, name)) {
    lines.push_back(fmt::format(
        "{} {}@{}={}", result.label, result.test, result.depth,
        result.value ? fmt::format("{}", *result.value) : result.metrics.text(metric_key::kCause)));
  }
  return lines;
}

std::string table_of_speeds(const std::vector<std::string>& cells) {
  std::string text = "| test | t/s |\n|-|-|\n";
  for (const std::string& cell : cells) text += "| pp8 | " + cell + " |\n";
  return text;
}

double first_speed(const std::string& text) {
  return results_in_log(text, "pasted.md").at(0).value.value_or(0);
}

TEST(SpelledNumberTest, OtherCellsSettleWhatALoneMarkMeans) {
  EXPECT_EQ(first_speed(table_of_speeds({"4,125 ± 30", "61.25"})), 4125);
  EXPECT_EQ(first_speed(table_of_speeds({"4,125 ± 30", "61,25"})), 4.125);
  EXPECT_EQ(first_speed(table_of_speeds({"4.125", "61,25"})), 4125);
  EXPECT_EQ(first_speed(table_of_speeds({"4,125 ± 30.5"})), 4125);
  EXPECT_EQ(first_speed("| size | test | t/s |\n| 2.50 GiB | pp8 | 4,125 |\n"), 4125);
  EXPECT_EQ(first_speed("size;test;t/s\n2.50 GiB;pp8;4,125\n2.50 GiB;tg8;1,5\n"), 4.125);
  EXPECT_EQ(first_speed("n_prompt;avg_ts\n1.024;4.125\n"), 4125);
  EXPECT_EQ(first_speed("n_prompt,avg_ts\n8,4.125\n"), 4.125);
  EXPECT_EQ(first_speed(R"({"n_gen": 8, "avg_ts": 4.125})"), 4.125);
}

TEST(SpelledNumberTest, ReadsTheGroupsOfEveryLocale) {
  for (const char* cell : {"124,125.5", "124.125,5", "124 125,5", "124\u202f125,500", "124'125.5",
                           "124\u2019125.5 ± 3", "1,24,125.5", "1.241255E+05", "124.1255k"}) {
    EXPECT_DOUBLE_EQ(first_speed(table_of_speeds({cell})), 124125.5) << cell;
  }
}

TEST(SpelledNumberTest, RefusesToGuess) {
  for (const auto& cells : {std::vector<std::string>{"70", "4,125"}, {"1.5", "4,125", "2,5"}}) {
    EXPECT_THAT(failure_of<Error>([&] { first_speed(table_of_speeds(cells)); }),
                HasSubstr("pasted.md, line 4: '4,125' is ambiguous"));
  }
  // The next table may be someone else's.
  EXPECT_THROW(first_speed(table_of_speeds({"4.125"}) + table_of_speeds({"1,5"})), Error);
}

TEST(SpelledNumberTest, GroupedCountsAreTheSameSettings) {
  const auto row = [](const char* count) {
    return results_in_log(
               fmt::format("n_batch;zz;ts;test;t/s\n{0};{0};0.00;tg8 @ d{0};2.5\n", count), "")
        .at(0);
  };
  for (const char* count : {"4,096", "4 096", "4'096"}) {
    EXPECT_EQ(row(count).settings, row("4096").settings) << count;
    EXPECT_EQ(row(count).depth, 4096) << count;
  }
}

TEST(ImportedTableTest, KeepsTheModelHoweverTheTableIsQuoted) {
  for (const auto& [before, after] : {std::pair{"> ", ""},
                                      {">> ", " |"},
                                      {"  > > | ", " |"},
                                      {"&gt; ", ""},
                                      {"- ", ""},
                                      {"| ", ""},
                                      {"`| ", " |`"},
                                      {"\\| ", " \\|"},
                                      {"\u2502 ", " \u2502"},
                                      {"# | ", " |<br>"}}) {
    const std::vector<Result> rows = results_in_log(
        fmt::format("{0}model | test | t/s{1}\n{0}-- | -- | --{1}\n{0}*m Q4\\_0* | tg8 | 2.5{1}\n",
                    before, after),
        "");
    ASSERT_EQ(rows.size(), 1) << before;
    EXPECT_EQ(std::tuple(rows[0].model, rows[0].value, rows[0].settings.size()),
              std::tuple("m Q4_0", 2.5, 0))
        << before;
  }
}

TEST(ImportedTableTest, EveryRowWithoutASpeedIsAnError) {
  EXPECT_THAT(imported("{\"n_gen\": 1, \"avg_ts\": null}\n{\"n_gen\": 2, \"avg_ts\": inf}\n"
                       "{\"n_gen\": 3, \"avg_ts\": 5, \"stddev_ts\": -nan}\n"),
              ElementsAre("llama-bench tg1@0=no-speed", "llama-bench tg2@0=no-speed",
                          "llama-bench tg3@0=5"));
  EXPECT_THAT(imported(table_of_speeds({"OOM", "1 | 2", "3 | 4", "5"})),
              ElementsAre("llama-bench pp8@0=no-speed", "llama-bench run@0=cut-off",
                          "llama-bench run@0=cut-off", "llama-bench pp8@0=5"));
}

TEST(ImportedTableTest, InventsNoFailure) {
  const std::string summary =
      "| Model | Size | GPUs | Backend | PP | TG |\n|-|-|-|-|-|-|\n"
      "| m | 9.10 GiB | 2 | x | 70.5 ± 1.0 | 8.5 ± 0.1 |\n";
  EXPECT_THAT(imported(summary), IsEmpty());
  EXPECT_THAT(imported(table_of_speeds({"5"}) + "I ran it with\n-ot '(1|2|3|4)=CPU'\n" + summary),
              ElementsAre("llama-bench pp8@0=5"));
  EXPECT_THAT(
      imported("ggml_cuda_init: found 1 CUDA devices:\nmain: server is listening\n", "a.log"),
      IsEmpty());
}

TEST(ImportedTableTest, TakesAModelOnlyFromItsOwnRun) {
  const std::string table = "| PP | TG | N_KV | S_PP t/s | S_TG t/s |\n| 8 | 0 | 0 | 5.5 | 0 |\n";
  std::vector<std::string> models;
  const std::string thread =
      fmt::format("## Results\n{0}$ llama-sweep-bench -m a/m.gguf\n{0}{0}## Big-7B\n{0}{0}", table);
  for (const Result& row : results_in_log(thread, "")) {
    models.push_back(row.model);
  }
  EXPECT_THAT(models, ElementsAre("", "m", "", "Big-7B", "Big-7B"));
}

std::vector<std::string> imported_models(const std::string& text) {
  std::vector<std::string> models;
  for (const Result& row : results_in_log(text, "")) models.push_back(row.model);
  return models;
}

TEST(ImportedTableTest, AHeadingNamesTheModelOfItsOwnSection) {
  const std::string thread = fmt::format(
      "## A-8B\n```\n# first try\n{0}```\n### B-70B\n{0}#### Q4_0 GGUF\n{0}### Vulkan\n{0}"
      "**C-1B**\n{0}# Others\n{0}# D-3B\n{0}",
      table_of_speeds({"5"}));
  EXPECT_THAT(imported_models(thread),
              ElementsAre("A-8B", "B-70B", "B-70B", "A-8B", "C-1B", "", "D-3B"));
}

TEST(FailureSignTest, KnowsWhenTheProgramWasNotFound) {
  for (const char* line :
       {"bash: line 1: llama-bench: command not found", "sh: 1: ./bench: not found",
        "zsh: command not found: llama-bench", "fish: Unknown command: llama-bench",
        "llama-bench: Command not found.", "/usr/bin/env: 'llama': No such file or directory",
        "run.sh: Zeile 4: llama-bench: Befehl nicht gefunden",
        "'llama-bench' is not recognized as an internal or external command,",
        "docker: Error response from daemon: exec: \"x\": executable file not found in $PATH",
        "x: error while loading shared libraries: libggml.so: No such file or directory"}) {
    EXPECT_THAT(imported(fmt::format("{}\n✖ failed (exit 1)\n", line), "m__env.log"),
                ElementsAre("env run@0=not-found"))
        << line;
  }
  EXPECT_FALSE(failure_sign_in("/opt/share/libdrm/amdgpu.ids: No such file or directory"));
  EXPECT_THAT(imported("bash: lspci: command not found\nggml_vulkan: x\n", "m__env.log"),
              ElementsAre("env run@0=cut-off"));
}

TEST(ImportFormatTest, ReadsLlamaBenchyInEachForm) {
  for (const char* text :
       {"| model | test | t/s (total) | t/s (req) | ttfr (ms) | e2e_ttft (ms) |\n|-|-|-|-|-|-|\n"
        "| o/m | ctx_pp @ d64 (c2) | 900.00 ± 1.00 | 1 | 70.00 ± 1.00 | 80.00 ± 1.00 |\n"
        "| o/m | ctx_tg @ d64 (c2) | 30.00 ± 1.00 | 1 | | |\n"
        "| o/m | pp16 @ d64 (c2) | 800.00 ± 1.00 | 1 | | |\n"
        "| o/m | tg4 @ d64 (c2) | 20.00 ± 1.00 | 1 | | |\n",
        "model,test_name,t_s_mean,t_s_std,e2e_ttft_mean\no/m,ctx_pp @ d64 (c2),900.0,1.0,80.0\n"
        "o/m,ctx_tg @ d64 (c2),30.0,1.0,\no/m,pp16 @ d64 (c2),800.0,1.0,\no/m,tg4 @ d64 "
        "(c2),20.0,1.0,\n",
        R"(Printing results: {"model": "o/m", "benchmarks": [
          {"concurrency": 2, "context_size": 64, "prompt_size": 16, "response_size": 4,
           "is_context_prefill_phase": true, "pp_throughput": {"mean": 900},
           "tg_throughput": {"mean": 30}, "e2e_ttft": {"mean": 80}},
          {"concurrency": 2, "context_size": 64, "prompt_size": 16, "response_size": 4,
           "pp_throughput": {"mean": 800}, "tg_throughput": {"mean": 21, "values": [19, 20, 24]}}]})"}) {
    EXPECT_THAT(imported(text), ElementsAre("llama-benchy pp64@0=900", "llama-benchy ttft@0=80",
                                            "llama-benchy tg4@64=30", "llama-benchy pp16@64=800",
                                            "llama-benchy tg4@64=20"));
    const Result first = results_in_log(text, "").at(0);
    EXPECT_EQ(first.model, "o/m");
    EXPECT_EQ(first.settings, (Properties{{"parallel", 2}, {"variant", "ctx_pp"}}));
    EXPECT_EQ(property_number(first.metrics, "ttft_ms"), 80);
  }
}

TEST(ImportFormatTest, ReadsBothBuildsOfAComparisonBesideAnotherTable) {
  const std::string text =
      table_of_speeds({"5"}) +
      "\n| GPU | Model | FlashAttention | Test | t/s b1 | t/s My-Fix | Speedup |\n"
      "|-|-|-|-|-|-|-|\n| 2x P40 | m | Yes | tg8@d16 | 10.50 | 21.00 | 2.00 |\n";
  EXPECT_THAT(imported(text),
              ElementsAre("llama-bench pp8@0=5", "b1 tg8@16=10.5", "My-Fix tg8@16=21"));
  const Result last = results_in_log(text, "").back();
  EXPECT_EQ(last.device, "2x P40");
  EXPECT_EQ(last.settings, (Properties{{"flash_attn", 1}}));
}

TEST(ImportFormatTest, ReadsTheTimingsOfRequests) {
  const std::string server = R"(ggml_cuda_init: found 1 CUDA devices:
  Device 0: Card, compute capability 8.6, VMM: yes
srv    load_model: loading model '/m/big.gguf'
srv    load_model: loading draft model '/m/small.gguf'
llama_model_loader: loaded meta data and 9 tensors from /m/small.gguf (version GGUF V3)
prompt eval time =  500.00 ms /  20 tokens ( 25.00 ms per token,  40.00 tokens per second)
       eval time = 1000.00 ms /  10 tokens (100.00 ms per token,  10.00 tokens per second)
slot release: id 0 | task 3 | stop processing: n_tokens = 129, truncated = 0
prompt eval time =  100,00 ms /   5 tokens ( 20,00 ms per token,  50,00 tokens per second)
       eval time =    0,00 ms /   1 tokens (  0,00 ms per token, 1000000,00 tokens per second)
)";
  EXPECT_THAT(
      imported(server, "server.log"),
      ElementsAre("llama-server pp20@100=40", "llama-server tg10@120=10", "llama-server pp5@0=50"));
  const Result last = results_in_log(server, "").back();
  EXPECT_EQ(last.model + " on " + last.device, "big on Card");
  const std::string total =
      "llama_perf_context_print: eval time = 500.00 ms / 4 runs (125.00 ms per token)\n";
  EXPECT_THAT(
      imported(total + "[ Prompt: 80.5 t/s | Generation: 7.5 t/s ]\n"),
      ElementsAre("llama-cli tg4@0=8", "llama-cli prefill@0=80.5", "llama-cli decode@0=7.5"));
  EXPECT_THAT(imported("| PP | TG | N_KV | S_PP t/s |\n| 8 | 0 | 0 | 5.5 |\n" + total),
              ElementsAre("sweep-bench pp8@0=5.5"));
}

TEST(ImportFormatTest, CachedTokensGoToTheirOwnTask) {
  const auto timings = [](int slot, int task, const char* gap) {
    return fmt::format(
        "slot print_timing: id  {} | task {} | {}prompt eval time = 1000.00 ms / 100 tokens\n"
        " eval time = 1000.00 ms / 50 tokens\n",
        slot, task, gap);
  };
  const auto release = [](int slot, int task, int length) {
    return fmt::format("slot release: id  {} | task {} | stop processing: n_tokens = {}, x = 0\n",
                       slot, task, length);
  };
  for (const std::string& log :
       {timings(0, 0, "") + timings(1, 1, "") + release(0, 0, 4149) + release(1, 1, 149),
        timings(0, 0, "\n") + timings(1, 1, "\n") + release(1, 1, 149) + release(0, 0, 4149),
        release(0, 0, 4149) + timings(0, 0, "\n") + release(0, 7, 149) + timings(0, 7, "\n")}) {
    EXPECT_THAT(imported(log),
                ElementsAre("llama-server pp100@4000=100", "llama-server tg50@4100=50",
                            "llama-server pp100@0=100", "llama-server tg50@100=50"))
        << log;
  }
}

TEST(ImportFormatTest, ATimingsOwnTimeAndCountSettleItsSpeed) {
  const auto speed = [](const char* time, const char* printed) {
    return first_speed(fmt::format(
        "prompt eval time = {} ms / 8770 tokens (1 ms per token, {} tokens per second)\n", time,
        printed));
  };
  EXPECT_EQ(speed("1203.67", "7,286"), 7286);
  EXPECT_EQ(speed("1204", "7.286"), 7286);
  EXPECT_EQ(speed("1,204", "7,286"), 7286);
  EXPECT_EQ(speed("1203678", "7,286"), 7.286);
}

TEST(ImportFormatTest, OllamasModelComesFromItsCommandAndNotFromAReply) {
  const std::string rate = "eval count: 9 token(s)\neval rate: 25.50 tokens/s\n";
  for (const auto& [text, model] :
       {std::pair{"$ ollama run a --verbose\nOr type ollama run b in a terminal.\n", "a"},
        {"$ ollama run a --verbose\n```\n$ ollama run b\n```\n", "a"},
        {"$ ollama run a --verbose\nollama run b --verbose\n", ""},
        {"Like this:\nollama run b\n", ""},
        {"$ ollama run a --verbose\nError: no such model\n$ ollama run b\n>>> /set verbose\n", "b"},
        {"Hello.\nI ran `ollama run a --verbose` and got:\n", "a"}}) {
    EXPECT_THAT(imported_models(text + rate), ElementsAre(model)) << text;
  }
  EXPECT_THAT(imported(rate + "eval count: 1 token(s)\neval rate: 1000000.00 tokens/s\n"),
              ElementsAre("ollama tg9@0=25.5"));
}

TEST(ImportFormatTest, ReadsOllamaAndVllm) {
  const std::string ollama =
      "$ ollama run --verbose tiny:1b\nprompt eval count: 12 token(s)\nprompt eval rate: 300.25 "
      "tokens/s\neval count: 40 token(s)\neval rate: 25.50 tokens/s\n";
  EXPECT_THAT(imported(ollama), ElementsAre("ollama pp12@0=300.25", "ollama tg40@12=25.5"));
  EXPECT_EQ(results_in_log(ollama, "").back().model, "tiny:1b");
  for (const char* text : {R"({"total_num_tokens": 9, "tokens_per_second": 640.125})",
                           "Throughput: 1.50 requests/s, 640.125 total tokens/s"}) {
    EXPECT_THAT(imported(text), ElementsAre("vllm throughput@0=640.125"));
    EXPECT_EQ(property_text(results_in_log(text, "").at(0).settings, "variant"), "prompt+output");
  }
}

TEST(ImportFormatTest, ReadsVllmsServingBenchmarkPrintedOrSaved) {
  for (const char* text :
       {"$ vllm bench serve --model 'o/m' --request-rate 2\n"
        "===== Serving Benchmark Result =====\nSuccessful requests:   9  \nMaximum request "
        "concurrency: 4\n"
        "Request rate configured (RPS): 2.00\nTotal generated tokens: 90\nOutput token throughput "
        "(tok/s): 75.50\n"
        "-----Time to First Token-----\nMean TTFT (ms): 130.00\nMedian TTFT (ms): 120.25\nP99 TTFT "
        "(ms): 300.00\n"
        "Median TPOT (ms): 50.00\nMedian ITL (ms): 0.00\nMedian E2EL (ms): "
        "620.00\n==========\nMedian ITL (ms): 7\n",
        R"({"model_id": "o/m", "max_concurrency": 4, "request_rate": 2.0, "total_output_tokens": 90,
            "output_throughput": 75.5, "mean_ttft_ms": 130, "median_ttft_ms": 120.25, "p99_ttft_ms": 300,
            "median_tpot_ms": 50, "median_itl_ms": 0, "median_e2el_ms": 620})"}) {
    EXPECT_THAT(imported(text), ElementsAre("vllm throughput@0=75.5", "vllm decode@0=20",
                                            "vllm ttft@0=120.25", "vllm latency@0=620"));
    const Result ttft = results_in_log(text, "").at(2);
    EXPECT_EQ(ttft.model, "o/m");
    EXPECT_EQ(ttft.unit, Unit::kMilliseconds);
    EXPECT_EQ(ttft.settings, (Properties{{"parallel", 4}, {"rate", 2.0}}));
    EXPECT_EQ(property_number(ttft.metrics, "p99"), 300);
  }
  EXPECT_THAT(imported("== Serving Benchmark Result ==\nSuccessful requests: 9\n"),
              ElementsAre("vllm run@0=cut-off"));
  EXPECT_THAT(
      imported(
          R"({"total_output_tokens": 9, "total_output_tokens_retokenized": 9, "request_rate": Infinity, "median_itl_ms": 4})"),
      ElementsAre("sglang inter-token@0=4"));
  for (const char* text :
       {"Avg latency: 1.5 seconds\n10% percentile latency: 1.0 seconds\n50% percentile latency: "
        "1.25 seconds\n",
        R"({"avg_latency": 1.5, "latencies": [], "percentiles": {"50": 1.25}})"}) {
    EXPECT_THAT(imported(text), ElementsAre("vllm latency@0=1250"));
  }
}

TEST(ImportFormatTest, KeepsEachOfAThreadsVllmRunsOnceUnderItsOwnModel) {
  const auto printed = [](const char* speed) {
    return fmt::format(
        "= Serving Benchmark Result =\nTotal generated tokens: 90\n"
        "Output token throughput (tok/s): {}\nMedian TPOT (ms): {}\n=====\n",
        speed, speed);
  };
  const std::string thread =
      "vllm bench serve --model=o/m\n" + printed("10.00") + printed("20.00") + printed("2.50") +
      R"({"total_output_tokens": 90, "output_throughput": 2.504, "median_tpot_ms": 2.504})";
  const std::vector<Result> results = results_in_log(thread, "");
  ASSERT_EQ(results.size(), 6);
  EXPECT_EQ(results[0].value, 2.504);
  EXPECT_EQ(results[2].model, "o/m");
  EXPECT_EQ(results[4].model, "");
  const std::string alike_in_one =
      replace_all(thread, "\"output_throughput\": 2.504", "\"output_throughput\": 7");
  EXPECT_EQ(results_in_log(alike_in_one, "").size(), 8);
}

TEST(ImportFormatTest, ReadsGuidellmPrintedOrSaved) {
  for (
      const char* text :
      {"| Benchmark    | Requests || Output Tokens | Total Tokens |\n"
       "| Strategy     | Concurrency || Per Sec   | Per Sec |\n"
       "|              | Mdn | Mean |||\n|---|---|---|---|---|\n"
       "| concurrent@4 | 4.0 | 3.9  | 80.5 | 200.0 |\n|===|\n\n"
       "| Benchmark    | Request Latency || TTFT ||| TPOT |\n"
       "| Strategy     | Sec || ms |||  ms |\n"
       "|              | Mean | Mdn | Mean | Mdn | p95 | Mdn |\n|---|\n"
       "| concurrent@4 | 2.6 ± 0.4 | 2.5 | 130.0 ± 9.0 | 120.5 | 300.0* | 9.0 |\n",
       R"({"benchmarks": [{"config": {"strategy": {"type_": "concurrent", "streams": 4}}, "metrics": {
           "tokens_per_second": {"total": {"mean": 200}}, "output_tokens_per_second": {"total": {"mean": 80.5}},
           "request_latency": {"successful": {"median": 2.5}},
           "time_to_first_token_ms": {"successful": {"mean": 130, "median": 120.5, "percentiles": {"p95": 300}}}}}]})"}) {
    EXPECT_THAT(imported(text),
                ElementsAre("guidellm throughput@0=200", "guidellm throughput@0=80.5",
                            "guidellm ttft@0=120.5", "guidellm latency@0=2500"));
    const Result ttft = results_in_log(text, "").at(2);
    EXPECT_EQ(ttft.settings, (Properties{{"parallel", 4}}));
    EXPECT_EQ(ttft.metrics, (Properties{{"mean", 130.0}, {"p95", 300.0}}));
  }
  EXPECT_THROW(imported(R"({"benchmarks": [{"metrics": {"time_to_first_token_ms": {)"), Error);
}

}  // namespace
}  // namespace dyno::test
