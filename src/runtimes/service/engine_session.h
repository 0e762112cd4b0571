#pragma once

#include "compute/engine/loaded_model.h"
#include "model/cost/model_layout.h"
#include "runtimes/service/session.h"

namespace dyno {

// A model on our own engine, on any device.
class EngineSession final : public Session {
 public:
  // Loads the model, and records in `times` how long loading and uploading took.
  static std::unique_ptr<Session> load(const protocol::Load& request, const TuningTarget& target,
                                       protocol::Loaded& times) {
    const Stopwatch stopwatch;
    auto model = std::make_unique<GgufModel>(request.model);
    std::optional<LoraAdapter> adapter;
    if (!request.lora.empty()) adapter.emplace(request.lora, *model);
    const ModelLayout layout(*model, request.weight_limit_bytes);
    times.chose_layout = !target.is_gpu;
    times.load_ms = stopwatch.milliseconds();
    auto session = std::make_unique<EngineSession>(
        std::move(model), target, request.profiles,
        TransformerOptions{
            .cache = {request.context, parse_cache_type(request.kv_type), request.sequences},
            .adapter = adapter ? &*adapter : nullptr,
            .choose_layout = [&](const Tensor& tensor) { return layout.of(tensor.name); }});
    session->loaded_.device().finish();
    times.upload_ms = stopwatch.milliseconds() - times.load_ms;
    return session;
  }

  EngineSession(std::unique_ptr<GgufModel> model, const TuningTarget& target, const Path& profiles,
                const TransformerOptions& options)
      : loaded_(std::move(model), target,
                std::make_unique<Tuner>(target.identity,
                                        TunerOptions{.mode = TuningMode::kCached,
                                                     .folder = profiles,
                                                     .on_warning =
                                                         [this](const std::string& warning) {
                                                           warnings_.push_back(warning);
                                                         }}),
                options) {}

  int vocabulary() const override { return loaded_.transformer().vocabulary(); }
  int position(int sequence) const override { return loaded_.transformer().position(sequence); }
  void rewind(int position, int sequence) override {
    loaded_.transformer().rewind(position, sequence);
  }
  void checkpoint(int sequence) override { loaded_.transformer().checkpoint(sequence); }
  std::span<const float> forward(std::span<const int> tokens, int logit_tokens,
                                 int sequence) override {
    return loaded_.transformer().forward(tokens, logit_tokens, sequence);
  }
  std::span<const float> step(std::span<const int> tokens,
                              std::span<const int> sequences) override {
    return loaded_.transformer().step(tokens, sequences);
  }
  void set_timer(OperationTimer* timer) override { loaded_.device().set_timer(timer); }

  protocol::PlansUsed plans_used() const override {
    protocol::PlansUsed used{.warnings = warnings_};
    for (const auto& entry : loaded_.plans()) {
      ++(entry.second.source == PlanSource::kHeuristic ? used.heuristic : used.measured);
    }
    return used;
  }

  std::vector<int> encode(std::string_view text) override {
    return loaded_.tokenizer().encode(text);
  }
  std::string decode(int token) override { return loaded_.tokenizer().decode(token); }
  bool ends_generation(int token) override { return loaded_.tokenizer().ends_generation(token); }

 private:
  std::vector<std::string> warnings_;
  LoadedModel loaded_;
};

}  // namespace dyno
