#include "runtime/engine_service.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/cpu/cpu_device.h"
#include "engine/tokenizer/tokenizer.h"
#include "kernels/instruction_sets.h"

namespace dyno {
namespace {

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

void EngineService::open(const std::string& path) {
  transformer_.reset();
  device_.reset();
  model_ = std::make_unique<GgufModel>(path);
}

void EngineService::upload(int threads, const std::string& kv_type, int context) {
  if (threads < 1 || context < 1) throw Error("threads and context must be at least 1");
  device_ = make_cpu_device(selected_kernel_set(), threads, machine_.placement.cpus);
  transformer_ = std::make_unique<Transformer>(
      *model_, *device_,
      TransformerOptions{.context = context, .cache_type = parse_cache_type(kv_type)});
}

std::vector<int> EngineService::random_tokens(int count) {
  std::vector<int> tokens(static_cast<size_t>(count));
  for (int& token : tokens) token = static_cast<int>(random_.below(transformer_->vocabulary()));
  return tokens;
}

protocol::Loaded EngineService::load(const protocol::Load& request) {
  protocol::Loaded loaded{.device = machine_.cpu_name,
                          .instruction_set = selected_kernel_set().name};
  const Stopwatch loading;
  open(request.model);
  loaded.load_ms = loading.milliseconds();

  const Stopwatch uploading;
  upload(request.threads, request.kv_type, request.context);
  loaded.upload_ms = uploading.milliseconds();

  const Stopwatch forwarding;
  const std::span<const float> logits = transformer_->forward(random_tokens(1));
  loaded.first_forward_ms = forwarding.milliseconds();
  require_finite(logits);
  transformer_->rewind(0);
  return loaded;
}

// The same work as llama-bench's: random tokens, one untimed warm-up, and no sampling.
protocol::Measured EngineService::measure(const protocol::Measure& request) {
  if (!transformer_) throw Error("no model is loaded");
  if (request.tokens < 1 || request.depth < 0) throw Error("a test needs at least one token");
  transformer_->rewind(std::min(request.depth, transformer_->position()));
  transformer_->forward(random_tokens(request.depth - transformer_->position()), 0);

  const std::vector<int> tokens = random_tokens(request.tokens);
  const size_t pass_tokens = request.prefill ? tokens.size() : 1;
  const auto batch_tokens = static_cast<size_t>(TransformerOptions{}.batch_tokens);
  transformer_->forward(std::span(tokens).first(std::min(pass_tokens, batch_tokens)));
  transformer_->rewind(request.depth);

  std::span<const float> logits;
  const Stopwatch stopwatch;
  for (size_t first = 0; first < tokens.size(); first += pass_tokens) {
    logits = transformer_->forward(std::span(tokens).subspan(first, pass_tokens));
  }
  const double seconds = stopwatch.seconds();
  require_finite(logits);
  return {seconds};
}

protocol::Generated EngineService::generate(const protocol::Generate& request,
                                            const std::function<void(std::string)>& on_text) {
  open(request.model);
  read_architecture(*model_);  // An unknown architecture is the better message than its tokenizer.
  const Tokenizer tokenizer(model_->metadata());
  const std::vector<int> prompt = tokenizer.encode(request.prompt);
  if (prompt.empty()) throw Error("the prompt is empty. Give some text with -p.");
  protocol::Generated summary{.prompt_tokens = static_cast<int>(prompt.size())};
  upload(request.threads, request.kv_type, summary.prompt_tokens + request.most_tokens);

  std::string pending;  // Holds back a character until all its bytes have come.
  for (std::vector<int> input = prompt; summary.generated_tokens < request.most_tokens;) {
    const Stopwatch stopwatch;
    const int token = most_likely(transformer_->forward(input));
    if (summary.generated_tokens == 0) summary.prefill_seconds = stopwatch.seconds();
    if (tokenizer.ends_generation(token)) break;
    if (summary.generated_tokens++ > 0) summary.decode_seconds += stopwatch.seconds();
    pending += tokenizer.decode(token);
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
