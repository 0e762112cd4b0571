#include "runtimes/service/engine_service.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "model/gguf/gguf_model.h"

namespace dyno {
namespace {

constexpr int kWarmUpTokens = 512;  // A prefill test warms up with one batch at most.
// Decode warms up with two steps: a GPU's buffers grow in the first, and the CUDA graph that is
// then reused is captured in the second.
constexpr int kWarmUpSteps = 2;

// Arithmetic on NaN can run at a different speed, so such a model must not be timed.
void require_finite(std::span<const float> logits) {
  if (std::all_of(logits.begin(), logits.end(), [](float logit) { return std::isfinite(logit); })) {
    return;
  }
  throw Error(
      "the model's output is not finite, so its weights are probably damaged. Download or "
      "convert it again.");
}

// A vocabulary may list tokens that are never to be generated, such as those that stand for images.
std::vector<double> suppressed_tokens(const Path& model) {
  return GgufModel(model).metadata().numbers("tokenizer.ggml.suppress_tokens");
}

int most_likely(std::span<const float> logits, std::span<const double> suppressed) {
  require_finite(logits);
  std::vector<float> allowed(logits.begin(), logits.end());
  for (const double token : suppressed) {
    if (token >= 0 && token < static_cast<double>(allowed.size())) {
      allowed[static_cast<size_t>(token)] = -INFINITY;
    }
  }
  return static_cast<int>(std::max_element(allowed.begin(), allowed.end()) - allowed.begin());
}

}  // namespace

Session& EngineService::session() {
  if (!session_) throw Error("no model is loaded");
  return *session_;
}

std::vector<int> EngineService::random_tokens(int count) {
  std::vector<int> tokens(static_cast<size_t>(count));
  for (int& token : tokens) token = static_cast<int>(random_.below(session_->vocabulary()));
  return tokens;
}

protocol::Loaded EngineService::load(const protocol::Load& request, Provider& provider) {
  if (request.threads < 1 || request.context < 1 || request.sequences < 1) {
    throw Error("threads, context and sequences must be at least 1");
  }
  session_.reset();
  protocol::Loaded loaded;
  session_ = provider.load(request, loaded);
  model_ = request.model;
  const Stopwatch forwarding;
  const std::span<const float> logits = session_->forward(random_tokens(1), 1);
  loaded.first_forward_ms = forwarding.milliseconds();
  require_finite(logits);
  session_->rewind(0);
  return loaded;
}

void EngineService::go_to_depth(const protocol::Measure& test) {
  for (int sequence = 0; sequence < test.sequences; ++sequence) {
    session().rewind(std::min(test.depth, session().position(sequence)), sequence);
    session_->forward(random_tokens(test.depth - session_->position(sequence)), 0, sequence);
    session_->checkpoint(sequence);
  }
}

// A test does the same work as llama-bench's: random tokens, one untimed warm-up, and no sampling.
std::vector<int> EngineService::start_test(const protocol::Measure& test) {
  if (test.tokens < 1 || test.depth < 0 || test.sequences < 1 ||
      test.tokens > INT32_MAX / test.sequences) {
    throw Error("a test needs at least one token, and fewer than 2^31 in all");
  }
  go_to_depth(test);
  std::vector<int> drawn = random_tokens(test.tokens * test.sequences);
  run_test({test.prefill, std::min(test.tokens, test.prefill ? kWarmUpTokens : kWarmUpSteps),
            test.depth, test.prefill ? 1 : test.sequences},
           drawn);
  go_to_depth(test);
  return drawn;
}

// Prefill runs the sequences' prompts one after another. Decode batches one token of each sequence.
std::span<const float> EngineService::run_test(const protocol::Measure& test,
                                               std::span<const int> tokens) {
  std::vector<int> sequences(static_cast<size_t>(test.sequences));
  std::iota(sequences.begin(), sequences.end(), 0);
  const size_t pass_tokens = test.prefill ? test.tokens : test.sequences;
  std::span<const float> logits;
  for (int pass = 0; pass < (test.prefill ? test.sequences : test.tokens); ++pass) {
    const std::span<const int> own = tokens.subspan(pass * pass_tokens, pass_tokens);
    logits = test.prefill ? session_->forward(own, 1, pass) : session_->step(own, sequences);
  }
  return logits;
}

protocol::Measured EngineService::measure(const protocol::Measure& request) {
  const std::vector<int> tokens = start_test(request);
  const Stopwatch stopwatch;
  const std::span<const float> logits = run_test(request, tokens);
  const double seconds = stopwatch.seconds();
  require_finite(logits);
  return {seconds};
}

protocol::Profiled EngineService::profile(const protocol::Profile& request) {
  const protocol::Measure test{request.prefill, request.tokens, request.depth, request.sequences};
  const std::vector<int> tokens = start_test(test);
  OperationTimer timer;
  session_->set_timer(&timer);
  try {
    run_test(test, tokens);
  } catch (...) {
    session_->set_timer(nullptr);
    throw;
  }
  session_->set_timer(nullptr);
  protocol::Profiled profiled;
  for (size_t index = 0; index < kOperationNames.size(); ++index) {
    if (const double seconds = timer.seconds()[index]; seconds > 0) {
      profiled.seconds_by_operation.emplace(kOperationNames[index], seconds);
    }
  }
  return profiled;
}

protocol::Generated EngineService::generate(const protocol::Generate& request,
                                            const std::function<void(std::string)>& on_text) {
  const std::vector<int> prompt = session().encode(request.prompt);
  if (prompt.empty()) throw Error("the prompt is empty. Give some text with -p.");
  protocol::Generated summary{.prompt_tokens = static_cast<int>(prompt.size())};
  session_->rewind(0);

  const std::vector<double> suppressed = suppressed_tokens(model_);
  std::string pending;  // A character is held back here until all its bytes have come.
  for (std::vector<int> input = prompt; summary.generated_tokens < request.most_tokens;) {
    const Stopwatch stopwatch;
    const int token = most_likely(session_->forward(input, 1), suppressed);
    if (summary.generated_tokens == 0) summary.prefill_seconds = stopwatch.seconds();
    if (session_->ends_generation(token)) break;
    if (summary.generated_tokens++ > 0) summary.decode_seconds += stopwatch.seconds();
    pending += session_->decode(token);
    if (const size_t whole = complete_utf8_length(pending); whole > 0) {
      on_text(pending.substr(0, whole));
      pending.erase(0, whole);
    }
    input = {token};
  }
  if (!pending.empty()) on_text(pending);
  return summary;
}

}  // namespace dyno
