#include "model/cost.h"

#include <algorithm>

#include "base/error.h"

namespace dyno {
namespace {

// One layer in so many attends to the whole cache; the header does not say so. Windows, and all the
// attention of other architectures, are left out, so that a bound from these figures stays a bound.
constexpr std::pair<std::string_view, int> kFullAttentionPeriods[] = {
    {"llama", 1},    {"qwen2", 1},  {"qwen2moe", 1}, {"qwen3", 1},
    {"qwen3moe", 1}, {"olmoe", 1},  {"granite", 1},  {"granitemoe", 1},
    {"gemma2", 2},   {"gemma3", 6}, {"gpt-oss", 2}};

// The first that a tensor's name holds. The rest of an unknown architecture counts as its inputs'.
constexpr std::pair<std::string_view, Operation> kOperationsByName[] = {
    {"norm", Operation::kInputs},         {"attn_output", Operation::kAttentionOutput},
    {"attn_", Operation::kQueryKeyValue}, {"ffn_gate_inp", Operation::kRouter},
    {"ffn_down", Operation::kDown},       {"ffn_", Operation::kGateAndUp}};

Operation operation_of(std::string_view tensor_name) {
  for (const auto& [part, operation] : kOperationsByName) {
    if (tensor_name.find(part) != std::string_view::npos) return operation;
  }
  return Operation::kInputs;
}

Work with_operations_repeated(const Work& work, double times) {
  Work repeated = work * times;
  repeated.bytes = work.bytes;
  return repeated;
}

}  // namespace

Work multiply_add(TensorType type, double bytes, double count) {
  return is_quantized(type) ? Work{.bytes = bytes, .integer_operations = 2 * count}
                            : Work{.bytes = bytes, .float_operations = 2 * count};
}

Work total_of(const ByOperation<Work>& parts) {
  Work total;
  for (const Work& part : parts) total += part;
  return total;
}

int full_attention_period(std::string_view architecture) {
  for (const auto& [known, period] : kFullAttentionPeriods) {
    if (known == architecture) return period;
  }
  return 0;
}

Work& Work::operator+=(const Work& other) {
  bytes += other.bytes;
  integer_operations += other.integer_operations;
  float_operations += other.float_operations;
  return *this;
}

Work Work::operator*(double factor) const {
  return {bytes * factor, integer_operations * factor, float_operations * factor};
}

CostModel::CostModel(const GgufModel& model, TensorType cache_type) {
  const ModelShape shape = read_shape(model);
  // Nothing reads the last layer's feed-forward output but the logits.
  const std::string last_feed_forward = fmt::format("blk.{}.ffn_", shape.layers - 1);
  for (const Tensor& tensor : model.tensors()) {
    const bool is_head = tensor.name == "output.weight" ||
                         (shape.tied_embeddings && tensor.name == "token_embd.weight");
    const bool is_lookup = tensor.name.ends_with("_embd.weight");
    if (is_lookup && !is_head) continue;
    Work work = multiply_add(tensor.type, static_cast<double>(tensor.bytes),
                             tensor.shape[1] > 1 ? static_cast<double>(tensor.weights()) : 0);
    if (shape.experts > 0 && tensor.name.find("_exps") != std::string_view::npos) {
      work = work * (static_cast<double>(shape.active_experts) / shape.experts);
    }
    const bool only_last = is_head || tensor.name.starts_with(last_feed_forward);
    (only_last ? last_token_only_ : every_token_)
        .of(is_head ? Operation::kHead : operation_of(tensor.name)) += work;
  }
  if (const int period = full_attention_period(shape.architecture); period > 0) {
    const int full_layers = shape.layers / period;
    const double bytes_per_value = static_cast<double>(stored_bytes(cache_type, 32)) / 32;
    const double keys_and_values = 2.0 * full_layers * shape.head_size;
    each_position_ = multiply_add(cache_type, keys_and_values * shape.kv_heads * bytes_per_value,
                                  keys_and_values * shape.heads);
  }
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
  Work& attention = parts.of(Operation::kAttention);
  attention = each_position_ * (count * (depth + (count + 1) / 2));
  attention.bytes = each_position_.bytes * (depth + count);
  return parts;
}

ByOperation<Work> CostModel::decode_step_parts(int64_t tokens, int64_t depth, int sequences) const {
  ByOperation<Work> parts =
      forward_parts(1, static_cast<double>(depth) + static_cast<double>(tokens - 1) / 2);
  // Sequences share the weights, and may all choose the same experts. Each has its own cache.
  for (Work& part : parts) part = with_operations_repeated(part, sequences);
  parts.of(Operation::kAttention).bytes *= sequences;
  return parts;
}

int64_t CostModel::cache_bytes(int64_t positions) const {
  return static_cast<int64_t>(
      std::min(each_position_.bytes * static_cast<double>(positions), 0x1p62));
}

}  // namespace dyno
