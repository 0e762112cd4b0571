// Other tools' output, up to where it is stored and printed. The first line is the file's name.
#include <cmath>
#include <nlohmann/json.hpp>

#include "commands/common/print_run.h"
#include "formats/import_formats.h"
#include "formats/llama_bench_json.h"
#include "formats/mesh_llm.h"
#include "fuzz/targets.h"
#include "results/result_json.h"
#include "results/run.h"

namespace dyno::fuzz {
namespace {

void read_import(std::string_view input) {
  const std::string name(input.substr(0, std::min<size_t>(input.find('\n'), 255)));
  input.remove_prefix(name.size());
  if (name == "mesh") {
    require(parse_mesh_llm(write_mesh_llm(parse_mesh_llm(input, name)), name).at(0).p50 > 0,
            "a fingerprint can be written again");
    return;
  }
  parse_llama_bench_json(input);
  const Run run{.command = RunCommand::kImport, .results = results_in_log(input, name)};
  if (run.results.empty()) throw Error("it holds no results");
  for (const Result& result : run.results) {
    require(result.value.has_value() == (result.status == Status::kOk),
            "a result has a value or a failure");
    require(std::isfinite(result.value.value_or(0)), "a value is a number");
    const std::string stored = to_text(result);
    require(parse_json(stored).get<Result>().value == result.value, "a result can be read back");
  }
  for (const Format format : {Format::kTable, Format::kCsv, Format::kMarkdown}) {
    render_run(run, format, {});
  }
}

std::vector<std::string> import_seeds() {
  const Run own{.command = RunCommand::kBench,
                .results = {{.kind = ResultKind::kBench,
                             .test = TestName::parse("tg8"),
                             .unit = Unit::kTokensPerSecond,
                             .value = 2.5}}};
  return {
      R"log(m-00001-of-00002__env__longctx64__fa1__rpc.log
ggml_vulkan: 0 = Card | uma: 1
llama_model_loader: loaded 3 tensors from /models/m.gguf (version 3)
| model | size | params | backend | ngl | ts | ot | test | t/s |
|---|--:|-|-|-|-|-|-|-|
| m | 1 GiB | 1 B | RPC | 9 | 0.00/1.00 | (a|b)=CPU | pp 512 | **1,200.50** ± 3.00 |
| m | 1 GiB | 1 B | RPC | 9 | 0.00/1.00 | none | tg32 @ d64 | 9.25 ± 0.50 |

build: 1a2b (7)
| m | 1 GiB | 1 B | CPU | pp8+tg8 | 9 ± 1 |
main: error: failed to load model)log",
      R"(batched.txt
## m
main: n_kv_max = 9, n_ubatch = 4
| PP | TG | B | N_KV | S_PP t/s | S_TG t/s |
| 128 | 32 | 2 | 320 | 50.5 | 7 |)",
      "a.csv\ngpu_info;n_prompt;n_gen;n_depth;avg_ts\r\n\"a \"\"b\"\"\";512;0;64,0;1 200,5\r\n",
      "a.sql\nINSERT INTO test (build_commit, n_prompt, avg_ts) VALUES ('it's', '512', '12.5');",
      R"(a.json
[{"model_filename": "m.gguf", "n_gen": 32, "avg_ts": 8, "samples_ts": [1, 2, 3, 4, "5", 6e1]},
{"pp": 512, "tg": 128, "n_kv": 1024, "speed_pp": 40, "speed_tg": 7}])",
      R"log(cards.txt
> $ llama-bench -m m.gguf -ts 1/1 --n-cpu-moe 2
>   Device 0: Card, compute capability 8.6, VMM: yes
>   CUDA1: Other (8000 MiB, 7000 MiB free)
> load_tensors: offloaded 2/3 layers to GPU
> backend | sm | main_gpu | dev | test | t/s
> CUDA,RPC | none | 1 | CUDA0/CUDA1 | pp1,024 | 4,125 ± 2.5

| GPU | Model | Test | t/s a | t/s (b) | Speedup |
| 2x Card | m | tg8@d8 | 1.50 | 3.00 | 2.00 |)log",
      R"log(benchy.md
| model | test | t/s (total) | est_ppt (ms) |
| m | ctx_tg @ d8 (c2) | 5.00 ± 1.00 | |
| m | tg4 @ d8 (c2) | 5.00 ± 1.00 | 3.5 |
{"model": "m", "benchmarks": [{"prompt_size": 8, "pp_throughput": {"mean": 2, "values": [2]}}]})log",
      R"log(server.log
[80] srv load_model: loading model 'm.gguf'
[80] prompt eval time = 5.00 ms / 2 tokens (2.50 ms per token, 400.00 tokens per second)
[80] eval time = 9.00 ms / 3 runs (3.00 ms per token)
[80] draft acceptance = 0.5 (1 accepted / 2 generated)
[80] stop processing: n_tokens = 40, truncated = 0
[ Prompt: 8.5 t/s | Generation: 2.5 t/s ]
ollama run m --verbose
eval count: 4 token(s)
eval rate: 2.50 tokens/s
{"total_num_tokens": 9, "tokens_per_second": 3.5})log",
      R"log(served.txt
--model m
= Serving Benchmark Result =
Total generated tokens: 9
Median TTFT (ms): 2.5
Avg latency: 1.5 seconds
50% percentile latency: 1.5 seconds
| Benchmark | TTFT || Total Tokens |
| Strategy | ms || Per Sec |
| | Mdn | Mean ||
|-|
| constant@1.50 | 2.5* | 3.0 ± 1.0 | 4.0 |)log",
      R"(guide.json
{"benchmarks": [{"config": {"strategy": {"type_": "concurrent", "streams": 2}},
"metrics": {"time_to_first_token_ms": {"successful": {"median": 2, "percentiles": {"p99": 3}}}}}]})",
      R"(mesh
{"gpus": [{"name": "a", "vram_bytes": 8, "p50_gbps": 9, "p90_gbps": 9.5}], "timestamp_secs": 1})",
      "own.log\n" + render_run(own, Format::kJson, {})};
}

}  // namespace

const Target kImport{"import", read_import, import_seeds};

}  // namespace dyno::fuzz
