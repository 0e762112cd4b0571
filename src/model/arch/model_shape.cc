#include "model/arch/model_shape.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "model/arch/family.h"
#include "model/arch/hyperparameters.h"
#include "model/arch/tensor_roles.h"
#include "model/gguf/gguf_model.h"

namespace dyno {

ModelShape read_shape(const GgufModel& model) {
  const auto architecture = model.metadata().text("general.architecture");
  if (!architecture) {
    throw Error("{} is GGUF but not a model: it names no architecture.", model.path().string());
  }
  const Hyperparameters header(model, *architecture);
  ModelShape shape{.name = std::string(model.metadata().text("general.name").value_or("")),
                   .architecture = std::string(*architecture)};
  shape.layers = header.largest_dimension("block_count");
  shape.hidden = header.largest_dimension("embedding_length");
  shape.feed_forward = header.largest_dimension("feed_forward_length");
  shape.heads = header.largest_dimension("attention.head_count");
  shape.kv_heads = header.largest_dimension("attention.head_count_kv", shape.heads);
  shape.head_size =
      header.largest_dimension("attention.key_length", shape.hidden / std::max(shape.heads, 1));
  shape.experts = header.largest_dimension("expert_count");
  if (shape.experts > 0) {
    shape.active_experts = header.largest_dimension("expert_used_count");
    shape.expert_feed_forward =
        header.largest_dimension("expert_feed_forward_length", shape.feed_forward);
  }
  shape.sliding_window = header.largest_dimension("attention.sliding_window");
  const std::vector<double>& contexts = header.values("context_length");
  if (!contexts.empty() && contexts[0] > 0) {
    shape.trained_context = static_cast<int>(std::min<double>(contexts[0], kMaxDimension));
  }
  if (const Tensor* embedding = model.find(weight_name(TensorRole::kEmbedding))) {
    shape.vocabulary =
        checked_dimension(static_cast<double>(embedding->shape[1]), "vocabulary", model);
    shape.tied_embeddings = model.find(weight_name(TensorRole::kHead)) == nullptr;
  }
  return shape;
}

std::span<const ModelShape> known_shapes() {
  static const std::vector<ModelShape> shapes = [] {
    std::vector<ModelShape> all;
    for (const Family& family : all_families()) {
      for (const ModelShape& shape : family.synthetic.shapes) {
        all.emplace_back(shape).architecture = family.architecture;
      }
    }
    return all;
  }();
  return shapes;
}

}  // namespace dyno
