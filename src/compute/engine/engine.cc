#include "dyno/engine.h"

#include "base/error.h"
#include "base/reporter.h"
#include "compute/engine/loaded_model.h"
#include "compute/engine/tuning/cpu_target.h"
#include "compute/engine/tuning/startup.h"
#include "compute/kernels/instruction_sets.h"
#include "model/cost/model_layout.h"

namespace dyno {
namespace {

constexpr int kMaxEngineThreads = 1024;
constexpr int kMaxEngineContext = 1 << 24;

// This runs before the weights are loaded, so that trials and weights never take memory together.
void tune_at_startup(Tuner& tuner, const TuningTarget& target, const GgufModel& model,
                     const CacheOptions& cache, const LayoutChooser& choose_layout,
                     const TunerOptions& options) {
  TuningScope scope{cache.context, cache.type, {1, cache.sequences}, {}, choose_layout};
  for (int tokens = bucket_tokens(std::min(cache.context, kBatchTokens)); tokens > 16;
       tokens /= 2) {
    scope.prompt_sizes.push_back(tokens);
  }
  const std::vector<Request> requests = requests_in(model, scope);
  tune_requests(tuner, target, requests,
                {[](size_t /*index*/) {},
                 [&](size_t index, const std::string& failure) {
                   if (failure.empty()) return;
                   const std::string message =
                       fmt::format("{} was not tuned: {}", describe(requests[index]), failure);
                   if (options.on_warning) return options.on_warning(message);
                   StandardErrorReporter().warning(message);
                 }});
}

}  // namespace

struct Engine::State : LoadedModel {
  using LoadedModel::LoadedModel;

  LayoutReport layout;
};

Engine::Engine(const std::filesystem::path& model, const EngineOptions& options) {
  if (options.threads < 0 || options.threads > kMaxEngineThreads || options.context < 1 ||
      options.context > kMaxEngineContext || options.sequences < 1) {
    throw Error(
        "an engine needs 0 to {} threads, a context of 1 to {} tokens, and at least one sequence",
        kMaxEngineThreads, kMaxEngineContext);
  }
  const CacheOptions cache{options.context, parse_cache_type(options.kv_type), options.sequences};
  auto file = std::make_unique<GgufModel>(model);
  std::optional<LoraAdapter> adapter;
  if (!options.adapter.empty()) adapter.emplace(options.adapter, *file);
  const ModelLayout layout(
      *file, weight_limit(parse_layout_mode(options.layout), *file,
                          {cache.type, cache.context, cache.sequences}, free_memory_bytes()));
  const LayoutChooser choose_layout = [&](const Tensor& tensor) { return layout.of(tensor.name); };
  Machine machine = survey_machine();
  if (!options.pins_threads) machine.placement.unpin();
  TuningTarget target =
      make_cpu_target(selected_kernel_set(), machine,
                      options.threads > 0 ? options.threads : machine.placement.default_threads);
  auto tuner = std::make_unique<Tuner>(target.identity, options.tuning);
  if (options.tuning.mode == TuningMode::kStartup) {
    tune_at_startup(*tuner, target, *file, cache, choose_layout, options.tuning);
  }
  state_ = std::make_unique<State>(std::move(file), std::move(target), std::move(tuner),
                                   TransformerOptions{.cache = cache,
                                                      .adapter = adapter ? &*adapter : nullptr,
                                                      .choose_layout = choose_layout});
  state_->layout = {std::string(layout.name()), layout.repacked_share(), layout.growth()};
}

Engine::~Engine() = default;

LayoutReport Engine::layout() const {
  return state_->layout;
}

int Engine::vocabulary() const {
  return state_->transformer().vocabulary();
}

std::vector<int> Engine::encode(std::string_view text) {
  return state_->tokenizer().encode(text);
}

std::string Engine::text_of(int token) {
  return state_->tokenizer().decode(token);
}

bool Engine::ends_generation(int token) {
  return state_->tokenizer().ends_generation(token);
}

std::span<const float> Engine::forward(std::span<const int> tokens, int sequence) {
  return state_->transformer().forward(tokens, 1, sequence);
}

std::span<const float> Engine::step(std::span<const int> tokens, std::span<const int> sequences) {
  return state_->transformer().step(tokens, sequences);
}

int Engine::position(int sequence) const {
  return state_->transformer().position(sequence);
}

void Engine::rewind(int position, int sequence) {
  state_->transformer().rewind(position, sequence);
}

std::map<Request, Choice> Engine::plans() const {
  return state_->plans();
}

}  // namespace dyno
