#include "runtime/engine_service.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/cpu/cpu_device.h"
#include "engine/tokenizer/tokenizer.h"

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

template <class Request>
void EngineService::upload(const Request& request, const KernelSet& kernels, int context) {
  if (request.threads < 1 || context < 1) throw Error("threads and context must be at least 1");
  std::optional<LoraAdapter> adapter;
  if (!request.lora.empty()) adapter.emplace(request.lora, *model_);
  device_ = make_cpu_device(kernels, request.threads, machine_.placement.cpus);
  transformer_ = std::make_unique<Transformer>(
      *model_, *device_,
      TransformerOptions{.context = context,
                         .cache_type = parse_cache_type(request.kv_type),
                         .adapter = adapter ? &*adapter : nullptr});
}

std::vector<int> EngineService::random_tokens(int count) {
  std::vector<int> tokens(static_cast<size_t>(count));
  for (int& token : tokens) token = static_cast<int>(random_.below(transformer_->vocabulary()));
  return tokens;
}

protocol::Loaded EngineService::load(const protocol::Load& request, const KernelSet& kernels) {
  protocol::Loaded loaded;
  const Stopwatch loading;
  open(request.model);
  loaded.load_ms = loading.milliseconds();

  const Stopwatch uploading;
  upload(request, kernels, request.context);
  loaded.upload_ms = uploading.milliseconds();

  const Stopwatch forwarding;
  const std::span<const float> logits = transformer_->forward(random_tokens(1));
  loaded.first_forward_ms = forwarding.milliseconds();
  require_finite(logits);
  transformer_->rewind(0);
  return loaded;
}

// The same work as llama-bench's: random tokens, one untimed warm-up, and no sampling.
std::vector<int> EngineService::start_test(bool prefill, int tokens, int depth) {
  if (!transformer_) throw Error("no model is loaded");
  if (tokens < 1 || depth < 0) throw Error("a test needs at least one token");
  transformer_->rewind(std::min(depth, transformer_->position()));
  transformer_->forward(random_tokens(depth - transformer_->position()), 0);

  std::vector<int> drawn = random_tokens(tokens);
  const int warm_up_tokens = prefill ? std::min(tokens, TransformerOptions{}.batch_tokens) : 1;
  transformer_->forward(std::span(drawn).first(static_cast<size_t>(warm_up_tokens)));
  transformer_->rewind(depth);
  return drawn;
}

std::span<const float> EngineService::run_test(bool prefill, std::span<const int> tokens) {
  const size_t pass_tokens = prefill ? tokens.size() : 1;
  std::span<const float> logits;
  for (size_t first = 0; first < tokens.size(); first += pass_tokens) {
    logits = transformer_->forward(tokens.subspan(first, pass_tokens));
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
  device_->set_timer(&timer);
  try {
    run_test(request.prefill, tokens);
  } catch (...) {
    device_->set_timer(nullptr);
    throw;
  }
  device_->set_timer(nullptr);
  protocol::Profiled profiled;
  for (size_t index = 0; index < kOperationNames.size(); ++index) {
    if (const double seconds = timer.seconds()[index]; seconds > 0) {
      profiled.seconds_by_operation.emplace(kOperationNames[index], seconds);
    }
  }
  return profiled;
}

protocol::Generated EngineService::generate(const protocol::Generate& request,
                                            const KernelSet& kernels,
                                            const std::function<void(std::string)>& on_text) {
  open(request.model);
  read_architecture(*model_);  // An unknown architecture is the better message than its tokenizer.
  const Tokenizer tokenizer(model_->metadata());
  const std::vector<int> prompt = tokenizer.encode(request.prompt);
  if (prompt.empty()) throw Error("the prompt is empty. Give some text with -p.");
  protocol::Generated summary{.prompt_tokens = static_cast<int>(prompt.size())};
  upload(request, kernels, summary.prompt_tokens + request.most_tokens);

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
