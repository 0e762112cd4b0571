#pragma once

#include "compute/engine/tokenizer/tokenizer.h"
#include "compute/engine/transformer.h"
#include "compute/engine/tuning/target.h"

namespace dyno {

// A model on a device of its own, with the plans that a tuner has for it.
class LoadedModel {
 public:
  LoadedModel(std::unique_ptr<GgufModel> model, TuningTarget target, std::unique_ptr<Tuner> tuner,
              TransformerOptions options);

  Device& device() { return *device_; }
  Transformer& transformer() { return transformer_; }
  const Transformer& transformer() const { return transformer_; }
  // The tokenizer is made on first use, so that a model without a vocabulary can still be timed.
  const Tokenizer& tokenizer();
  // Returns the plans that forward passes have used so far.
  const std::map<Request, Choice>& plans() const { return plans_; }

 private:
  TransformerOptions with_plans(TransformerOptions options);

  std::unique_ptr<GgufModel> model_;
  TuningTarget target_;
  std::unique_ptr<Tuner> tuner_;
  std::unique_ptr<Device> device_;
  std::map<Request, Choice> plans_;
  Transformer transformer_;
  std::optional<Tokenizer> tokenizer_;
};

}  // namespace dyno
