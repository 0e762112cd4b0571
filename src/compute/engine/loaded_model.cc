#include "compute/engine/loaded_model.h"

namespace dyno {

LoadedModel::LoadedModel(std::unique_ptr<GgufModel> model, TuningTarget target,
                         std::unique_ptr<Tuner> tuner, TransformerOptions options)
    : model_(std::move(model)),
      target_(std::move(target)),
      tuner_(std::move(tuner)),
      device_(target_.make_device()),
      transformer_(*model_, *device_, with_plans(std::move(options))) {}

TransformerOptions LoadedModel::with_plans(TransformerOptions options) {
  options.choose_plan = [this](const Request& request) {
    const Choice& choice = plans_[request] = target_.lookup(*tuner_, request);
    const bool is_default =
        choice.source == PlanSource::kHeuristic && choice.plan == target_.heuristic(request);
    return is_default ? nullptr : device_->compile(request, choice.plan);
  };
  return options;
}

const Tokenizer& LoadedModel::tokenizer() {
  if (!tokenizer_) tokenizer_.emplace(model_->metadata());
  return *tokenizer_;
}

}  // namespace dyno
