#include "model/cost/cost.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "model/arch/engine_support.h"
#include "model/cost/model_layout.h"

namespace dyno {
namespace {

// A tensor belongs to the first of these that occurs in its name. Matching parts of names covers
// architectures whose tensors we do not know, and whatever is left counts as kInputs.
constexpr std::pair<std::string_view, Operation> kOperationsByName[] = {
    {"norm", Operation::kInputs},
    {"attn_output", Operation::kAttentionOutput},
    {"attn_", Operation::kQueryKeyValue},
    {"ffn_gate_inp", Operation::kRouter},
    {"ffn_down", Operation::kDown},
    {"ffn_", Operation::kGateAndUp},
    {"ssm_out", Operation::kAttentionOutput},
    {"ssm_alpha", Operation::kQueryKeyValue},
    {"ssm_beta", Operation::kQueryKeyValue},
    {"ssm_in", Operation::kQueryKeyValue},
    {"ssm_", Operation::kRecurrence},
    {"per_layer_", Operation::kEmbedding},
    {".inp_gate.", Operation::kEmbedding},
    {".proj.", Operation::kEmbedding}};

Operation operation_of(std::string_view tensor_name) {
  for (const auto& [part, operation] : kOperationsByName) {
    if (tensor_name.find(part) != std::string_view::npos) return operation;
  }
  return Operation::kInputs;
}

// llama.cpp leaves a table of per-layer embeddings on the disk if it is larger than this.
constexpr int64_t kMaxLoadedTableBytes = 4 * kGibibyte;

bool is_encoder_tensor(std::string_view name) {
  constexpr std::string_view kPrefixes[] = {"v.", "a.", "s.", "mm.", "model.vision_tower."};
  return std::any_of(std::begin(kPrefixes), std::end(kPrefixes),
                     [&](std::string_view prefix) { return name.starts_with(prefix); });
}

Work with_operations_repeated(const Work& work, double times) {
  Work repeated = work * times;
  repeated.bytes = work.bytes;
  return repeated;
}

void hold_in(WeightLayout layout, TensorCost& matrix) {
  if (!is_weight_type(matrix.type)) return;
  matrix.is_in_place = layout == WeightLayout::kInPlace;
  if (matrix.is_in_place) return;
  matrix.bytes = repacked_bytes(matrix.type, static_cast<int64_t>(matrix.multiplied_weights));
}

}  // namespace

Work multiply_add(TensorType type, double bytes, double count) {
  if (is_quantized(type)) return {.bytes = bytes, .integer_operations = 2 * count};
  return {.bytes = bytes,
          .float_operations = 2 * count,
          .bfloat_operations = type == TensorType::kBF16 ? 2 * count : 0,
          .half_operations = type == TensorType::kF16 ? 2 * count : 0};
}

Work attention_multiply_add(TensorType cache_type, double bytes, double count, int key_size,
                            double query_rows) {
  constexpr int kMinShortKeySize = 256;
  constexpr int kMaxFloatQueryRows = 16;
  Work work = multiply_add(cache_type, bytes, count);
  if (key_size >= kMinShortKeySize && query_rows > kMaxFloatQueryRows) {
    work.short_operations = work.float_operations;
  }
  return work;
}

Work total_of(const ByOperation<Work>& parts) {
  Work total;
  for (const Work& part : parts) total += part;
  return total;
}

Work& Work::operator+=(const Work& other) {
  bytes += other.bytes;
  integer_operations += other.integer_operations;
  float_operations += other.float_operations;
  bfloat_operations += other.bfloat_operations;
  short_operations += other.short_operations;
  half_operations += other.half_operations;
  return *this;
}

Work Work::operator*(double factor) const {
  return {bytes * factor,
          integer_operations * factor,
          float_operations * factor,
          bfloat_operations * factor,
          short_operations * factor,
          half_operations * factor};
}

CostModel::CostModel(const GgufModel& model, TensorType cache_type, const ModelLayout* layout)
    : spec_(read_spec(model)),
      cache_type_(cache_type),
      first_stateless_layer_(spec_.first_stateless_layer()) {
  for (const LayerSpec& layer : spec_.layers) layers_.push_back({.attention = MixerCost(layer)});
  layers_.emplace_back();
  for (const Tensor& tensor : model.tensors()) {
    if (!is_irrelevant_tensor(spec_, tensor.name)) add_tensor(tensor, layout);
  }
}

void CostModel::add_tensor(const Tensor& tensor, const ModelLayout* layout) {
  const std::string_view name = tensor.name;
  const bool is_head =
      name == "output.weight" || (shape().tied_embeddings && name == "token_embd.weight");
  if (name.starts_with("mtp.")) return;  // This is where Ollama's files have their draft layers.
  if (name == weight_name(TensorRole::kLayerEmbedding) && tensor.bytes > kMaxLoadedTableBytes) {
    disk_bytes_ += tensor.bytes;
    return;
  }
  if (!is_head && (name.ends_with("_embd.weight") || is_encoder_tensor(name))) {
    lookup_bytes_ += tensor.bytes;
    return;
  }
  TensorCost cost{.name = std::string(name),
                  .layer = layer_count(),
                  .type = tensor.type,
                  .bytes = tensor.bytes};
  if (name.starts_with("blk.")) {
    const int64_t layer = parse_integer(name.substr(4, name.find('.', 4) - 4)).value_or(0);
    if (layer < 0 || layer >= layer_count()) return;  // Draft layers are not loaded.
    cost.layer = static_cast<int>(layer);
  }
  if (tensor.shape[1] > 1 && !name.ends_with(".bias")) {
    cost.multiplied_weights = static_cast<double>(tensor.weights());
    cost.rows = static_cast<double>(tensor.shape[1] * tensor.shape[2]);
    if (layout != nullptr) hold_in(layout->of(name), cost);
  }
  cost.is_routed = shape().experts > 0 && name.find("_exps") != std::string_view::npos;
  if (cost.is_routed) {
    cost.active_share = std::min(1.0, 1.0 * shape().active_experts / shape().experts);
  }
  cost.is_for_last_token =
      is_head || (cost.layer >= first_stateless_layer_ && cost.layer < layer_count()) ||
      (cost.layer + 1 == layer_count() && name.find(".ffn_") != std::string_view::npos);
  (cost.is_routed ? layers_[cost.layer].expert_bytes : layers_[cost.layer].dense_bytes) +=
      cost.bytes;
  (cost.is_for_last_token ? last_token_only_ : every_token_)
      .of(is_head ? Operation::kHead : operation_of(name)) +=
      multiply_add(cost.type, static_cast<double>(cost.bytes), cost.multiplied_weights) *
      (cost.active_share * layers_[cost.layer].attention.passes());
  tensors_.push_back(cost);
}

MixerParts CostModel::mixer_parts(int layer, double tokens, double depth) const {
  const MixerCost& mixer = layers_[layer].attention;
  if (layer >= first_stateless_layer_) {
    depth += tokens - 1;
    tokens = 1;
  }
  const AttentionDimensions& sizes = mixer.attention();
  const MixerWork attending = mixer.attending(cache_type_, tokens, depth);
  const MixerWork indexing = mixer.indexing(cache_type_, tokens, depth);
  const MixerWork recurring = mixer.recurring(tokens);
  return {
      attention_multiply_add(cache_type_, attending.bytes, attending.multiply_adds, sizes.key_size,
                             tokens * sizes.heads / std::max(1, sizes.kv_heads)),
      multiply_add(cache_type_, indexing.bytes, indexing.multiply_adds),
      // A recurrent state is F32, whatever the type of the KV cache.
      multiply_add(TensorType::kF32, recurring.bytes, recurring.multiply_adds)};
}

Work CostModel::attention_work(int layer, double tokens, double depth) const {
  MixerParts parts = mixer_parts(layer, tokens, depth);
  return (parts.attention += parts.indexer) += parts.recurrence;
}

Work CostModel::forward(int64_t tokens, double depth) const {
  return total_of(forward_parts(tokens, depth));
}

Work CostModel::decode_step(int64_t tokens, int64_t depth) const {
  return total_of(decode_step_parts(tokens, depth));
}

ByOperation<Work> CostModel::forward_parts(int64_t tokens, double depth) const {
  const auto count = static_cast<double>(tokens);
  ByOperation<Work> parts = last_token_only_;
  for (size_t index = 0; index < parts.size(); ++index) {
    parts[index] += with_operations_repeated(every_token_[index], count);
  }
  for (int layer = 0; layer < layer_count(); ++layer) {
    parts.of(layers_[layer].attention.operation()) += attention_work(layer, count, depth);
  }
  return parts;
}

ByOperation<Work> CostModel::decode_step_parts(int64_t tokens, int64_t depth, int sequences) const {
  ByOperation<Work> parts =
      forward_parts(1, static_cast<double>(depth) + static_cast<double>(tokens - 1) / 2);
  // Sequences share the weights, and may all choose the same experts. Each has its own cache.
  for (Work& part : parts) part = with_operations_repeated(part, sequences);
  parts.of(Operation::kAttention).bytes *= sequences;
  for (int layer = 0; layer < layer_count(); ++layer) {
    if (layers_[layer].attention.operation() != Operation::kRecurrence) continue;
    parts.of(Operation::kRecurrence).bytes += (sequences - 1) * attention_work(layer, 1, 0).bytes;
  }
  return parts;
}

double CostModel::offloaded_read_share(int gpu_layers, int cpu_expert_layers, double depth) const {
  double all = 0;
  double offloaded = 0;
  const auto add = [&](int layer, bool is_routed, double bytes) {
    const bool is_on_gpu = gpu_layers < 0 || layer + offloaded_layers(gpu_layers) > layer_count();
    all += bytes;
    if (is_on_gpu && !(is_routed && layer < cpu_expert_layers)) offloaded += bytes;
  };
  for (const TensorCost& tensor : tensors_) {
    add(tensor.layer, tensor.is_routed, static_cast<double>(tensor.bytes) * tensor.active_share);
  }
  for (int layer = 0; layer < layer_count(); ++layer) {
    add(layer, false, attention_work(layer, 1, depth).bytes);
  }
  return offloaded / std::max(1.0, all);
}

int64_t CostModel::cache_bytes(int64_t positions) const {
  int64_t total = 0;
  for (const LayerCost& layer : layers_) {
    total += layer.attention.cache_bytes(cache_type_, positions);
  }
  return total;
}

}  // namespace dyno
