#include "runtime/engine_service.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

constexpr int kWarmUpTokens = 512;  // One batch.

// Arithmetic on NaN has a speed of its own, and is no use to anyone.
void require_finite(std::span<const float> logits) {
  if (std::all_of(logits.begin(), logits.end(), [](float logit) { return std::isfinite(logit); })) {
    return;
  }
  throw Error(
      "the model's output is not finite, so its weights are probably damaged. Download or "
      "convert it again.");
}

int most_likely(std::span<const float> logits) {
  require_finite(logits);
  return static_cast<int>(std::max_element(logits.begin(), logits.end()) - logits.begin());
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
  if (request.threads < 1 || request.context < 1) {
    throw Error("threads and context must be at least 1");
  }
  session_.reset();
  protocol::Loaded loaded;
  session_ = provider.load(request, loaded);
  const Stopwatch forwarding;
  const std::span<const float> logits = session_->forward(random_tokens(1), 1);
  loaded.first_forward_ms = forwarding.milliseconds();
  require_finite(logits);
  session_->rewind(0);
  return loaded;
}

void EngineService::go_to_depth(int depth) {
  session().rewind(std::min(depth, session().position()));
  session_->forward(random_tokens(depth - session_->position()), 0);
}

// The same work as llama-bench's: random tokens, one untimed warm-up, and no sampling.
std::vector<int> EngineService::start_test(bool prefill, int tokens, int depth) {
  if (tokens < 1 || depth < 0) throw Error("a test needs at least one token");
  go_to_depth(depth);
  std::vector<int> drawn = random_tokens(tokens);
  session_->forward(std::span(drawn).first(prefill ? std::min(tokens, kWarmUpTokens) : 1), 1);
  go_to_depth(depth);
  return drawn;
}

std::span<const float> EngineService::run_test(bool prefill, std::span<const int> tokens) {
  const size_t pass_tokens = prefill ? tokens.size() : 1;
  std::span<const float> logits;
  for (size_t first = 0; first < tokens.size(); first += pass_tokens) {
    logits = session_->forward(tokens.subspan(first, pass_tokens), 1);
  }
  return logits;
}

protocol::Measured EngineService::measure(const protocol::Measure& request) {
  const std::vector<int> tokens = start_test(request.prefill, request.tokens, request.depth);
  const Stopwatch stopwatch;
  const std::span<const float> logits = run_test(request.prefill, tokens);
  const double seconds = stopwatch.seconds();
  require_finite(logits);
  return {seconds};
}

protocol::Profiled EngineService::profile(const protocol::Profile& request) {
  const std::vector<int> tokens = start_test(request.prefill, request.tokens, request.depth);
  OperationTimer timer;
  session_->set_timer(&timer);
  try {
    run_test(request.prefill, tokens);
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

  std::string pending;  // Holds back a character until all its bytes have come.
  for (std::vector<int> input = prompt; summary.generated_tokens < request.most_tokens;) {
    const Stopwatch stopwatch;
    const int token = most_likely(session_->forward(input, 1));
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
