// What servers send. The first byte says which: Ollama's stream, its description of a model, or an
// OpenAI-compatible stream. Nothing is connected to.
#include <cmath>
#include <nlohmann/json.hpp>

#include "backends/servers/ollama_header.h"
#include "backends/servers/reply_timing.h"
#include "fuzz/targets.h"
#include "support/recording_reporter.h"

namespace dyno::fuzz {
namespace {

Reply read_in_pieces(const ServerApi& api, std::string_view bytes, size_t piece_bytes) {
  ReplyStream stream = api.open_stream();
  try {
    for (size_t start = 0; start < bytes.size(); start += piece_bytes) {
      stream.add(bytes.substr(start, piece_bytes), 0.01 * static_cast<double>(start + 1));
    }
  } catch (const Error& failure) {
    return stream.finish(failure.what());
  }
  return stream.finish("");
}

void read_stream(std::string_view input) {
  RecordingReporter reporter;
  const std::string_view bytes = input.substr(input.empty() ? 0 : 1);
  if (input.starts_with('d')) {
    require(header_of_description(parse_json(bytes), "input")->weight_bytes() >= 0, "sizes add up");
    return;
  }
  const auto api = (input.starts_with('o') ? make_ollama_api : make_openai_api)(
      "", {.named = false, .reporter = reporter});
  const Reply whole = read_in_pieces(*api, bytes, input.size());
  const Reply cut = read_in_pieces(*api, bytes, 1 + input.size() % 13);
  require(whole.text == cut.text && whole.failure == cut.failure &&
              whole.generated_tokens == cut.generated_tokens,
          "a reply is the same however its bytes are cut");
  if (!cut.failure.empty()) throw Error("{}", cut.failure);
  for (const auto phase : {SpeedTest::Phase::kPrefill, SpeedTest::Phase::kDecode}) {
    const AskedWork asked{{phase, 2}};
    Reply timed = cut;
    timed.asked_tokens = 3;
    if (!reply_fault(asked, timed).empty()) continue;
    const auto judgement = judge_speed({asked.test, {timed}, {Reply{}}, {Reply{}}, {whole}});
    const auto* speed = std::get_if<ServerSpeed>(&judgement);
    require(!speed || (std::isfinite(speed->tokens_per_second) && speed->tokens_per_second > 0),
            "a speed is finite");
  }
}

std::vector<std::string> stream_seeds() {
  return {
      R"(o{"thinking": "a"}
{"response": "b"}
{"done": true, "prompt_eval_count": 2, "eval_count": 3, "prompt_eval_duration": 1e7, "eval_duration": 2e7})",
      R"(s: a comment
data: {"choices": [{"delta": {"content": "a", "reasoning": "\u00e9"}}]}

data: {"choices": [{"text": "b", "finish_reason": "length"}], "error": null}

data: {"usage": {"prompt_tokens": 2, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 0}}}

data: [DONE]
)",
      R"(sdata: {"content": "a"}
data: {"stop": true, "tokens_evaluated": 2, "timings": {"prompt_n": 2, "cache_n": 0, "predicted_n": 3, "prompt_ms": 1e1, "predicted_ms": 2e1}}
)",
      R"(d{"model_info": {"general.architecture": "llama", "llama.block_count": 1e0, "a": [1, true]},
"tensors": [{"name": "a", "type": "Q4_K", "shape": [256, 2]}, {"name": "b", "type": "F32", "shape": [3]}]})"};
}

}  // namespace

const Target kStream{"stream", read_stream, stream_seeds};

}  // namespace dyno::fuzz
