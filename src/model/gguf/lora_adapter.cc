#include "model/gguf/lora_adapter.h"

#include "base/error.h"

namespace dyno {
namespace {

constexpr std::string_view kLoraASuffix = ".lora_a";
constexpr std::string_view kLoraBSuffix = ".lora_b";

}  // namespace

LoraAdapter::LoraAdapter(const Path& path, const GgufModel& model) : file_(path) {
  check_kind(model);
  bool has_pair = false;
  for (const Tensor& tensor : file_.tensors()) {
    // The converter passes norms through, and llama.cpp leaves them unused too.
    if (tensor.name.ends_with("_norm.weight")) continue;
    if (!tensor.name.ends_with(kLoraASuffix) && !tensor.name.ends_with(kLoraBSuffix)) {
      throw Error("{} holds {}, which is no part of a LoRA pair. Convert it again.", path.string(),
                  tensor.name);
    }
    if (!is_weight_type(tensor.type)) {
      throw Error("{} holds {} weights, which our engine cannot read. Convert it to F16.",
                  path.string(), type_name(tensor.type));
    }
    check_pair(std::string(tensor.name.substr(0, tensor.name.size() - kLoraBSuffix.size())), model);
    has_pair = true;
  }
  if (!has_pair) throw Error("{} holds no LoRA weights. Convert it again.", path.string());
}

void LoraAdapter::check_kind(const GgufModel& model) const {
  const Metadata& metadata = file_.metadata();
  const std::string path = file_.path().string();
  if (metadata.text("general.type") != "adapter" || metadata.text("adapter.type") != "lora") {
    throw Error(
        "{} is GGUF but not a LoRA adapter. Give --lora a file from llama.cpp's "
        "convert_lora_to_gguf.py.",
        path);
  }
  const std::string_view ours = model.metadata().text("general.architecture").value_or("unknown");
  const std::string_view theirs = metadata.text("general.architecture").value_or("unknown");
  if (ours != theirs) {
    throw Error("{} adapts a {} model, and this one is {}. Use the model that it was trained on.",
                path, theirs, ours);
  }
  if (metadata.find("adapter.alora.invocation_tokens") != nullptr) {
    throw Error("{} is an activated LoRA, which our engine does not run. Use llama.cpp for it.",
                path);
  }
}

void LoraAdapter::check_pair(const std::string& name, const GgufModel& model) const {
  const Tensor* lora_a = file_.find(name + std::string(kLoraASuffix));
  const Tensor* lora_b = file_.find(name + std::string(kLoraBSuffix));
  if (lora_a == nullptr || lora_b == nullptr) {
    throw Error("{} has only half of the pair for {}. Convert it again.", file_.path().string(),
                name);
  }
  const Tensor* base = model.find(name);
  bool fits = base != nullptr && base->shape[1] > 1;
  if (fits) {
    using Shape = decltype(Tensor::shape);
    const auto [columns, rows, experts, rest] = base->shape;
    const int64_t rank = lora_b->shape[0];
    fits = name == "token_embd.weight" ? lora_a->shape == Shape{rank, rows, 1, 1} &&
                                             lora_b->shape == Shape{rank, columns, 1, 1}
                                       : lora_a->shape == Shape{columns, rank, experts, rest} &&
                                             lora_b->shape == Shape{rank, rows, experts, rest};
  }
  if (!fits) {
    throw Error("{} is for another model: its {} {}. Use the model that it was trained on.",
                file_.path().string(), name,
                base == nullptr ? "is not in this one" : "has another shape");
  }
}

std::optional<LowRankUpdate> LoraAdapter::read_update(std::string_view tensor_name) const {
  const Tensor* lora_a = file_.find(fmt::format("{}{}", tensor_name, kLoraASuffix));
  const Tensor* lora_b = file_.find(fmt::format("{}{}", tensor_name, kLoraBSuffix));
  if (lora_a == nullptr) return std::nullopt;
  const auto rank = static_cast<int>(lora_b->shape[0]);
  const double alpha = file_.metadata().number("adapter.lora.alpha").value_or(0);
  return LowRankUpdate{rank, static_cast<float>(alpha == 0 ? 1 : alpha / rank),
                       read_floats(*lora_a), read_floats(*lora_b)};
}

}  // namespace dyno
