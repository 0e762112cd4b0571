#include "compute/engine/tuning/tensor_requests.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "compute/engine/requests.h"

namespace dyno {
namespace {

// Matrices that share an input and so run together. The first gives the step its format.
struct MatmulStep {
  DenseRole role;
  std::array<std::string_view, 3> matrices;
};
constexpr MatmulStep kMatmulSteps[] = {
    {DenseRole::kAttentionQkv, {"attn_q", "attn_k", "attn_v"}},
    {DenseRole::kAttentionQkv, {"attn_qkv"}},
    {DenseRole::kGateAndUp, {"ffn_gate", "ffn_up"}},
    {DenseRole::kGateAndUp, {"ffn_gate_shexp", "ffn_up_shexp"}},
    {DenseRole::kGateAndUp, {"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"}},
    {DenseRole::kDown, {"ffn_down"}},
    {DenseRole::kDown, {"ffn_down_shexp"}},
    {DenseRole::kOutputHead, {"output"}},
    {DenseRole::kOutputHead, {"token_embd"}}};

// A matrix that takes less of a pass than this is not worth its share of the budget.
constexpr double kLeastTunedShare = 0.005;

}  // namespace

std::optional<Request> request_for(std::string_view name,
                                   const std::map<std::string, Tensor>& tensors) {
  constexpr std::string_view kSuffix = ".weight";
  if (!name.ends_with(kSuffix)) return std::nullopt;
  name.remove_suffix(kSuffix.size());
  const std::string_view layer = name.substr(0, name.rfind('.') + 1);
  const std::string_view own = name.substr(layer.size());
  const auto find = [&](std::string_view matrix) -> const Tensor* {
    const auto found = tensors.find(std::string(layer).append(matrix).append(kSuffix));
    return found == tensors.end() ? nullptr : &found->second;
  };
  // Any other matrix is a plain projection, as attention's output is.
  MatmulStep step{DenseRole::kAttentionOutput, {own}};
  for (const MatmulStep& known : kMatmulSteps) {
    if (std::count(known.matrices.begin(), known.matrices.end(), own) > 0 &&
        find(known.matrices.front()) != nullptr) {
      step = known;
    }
  }
  const Tensor* first = find(step.matrices.front());
  if (first == nullptr || first->shape[1] == 1) return std::nullopt;
  const auto size = [&](int index) { return static_cast<int>(first->shape[index]); };
  const std::string format = to_lower(type_name(first->type));
  if (own.ends_with("_exps")) {
    return ExpertsRequest{
        .experts = size(2), .hidden_width = size(0), .expert_width = size(1), .storage = format};
  }
  int outputs = 0;
  for (const std::string_view matrix : step.matrices) {
    if (const Tensor* member = find(matrix)) outputs += static_cast<int>(member->shape[1]);
  }
  return DenseRequest{Phase::kDecode, step.role, 1, size(0), outputs, format};
}

std::vector<Request> matmul_requests(const GgufModel& model, Phase phase, int tokens) {
  std::map<std::string, Tensor> tensors;
  for (const Tensor& tensor : model.tensors()) tensors.emplace(tensor.name, tensor);
  const int active_experts = std::max(1, read_shape(model).active_experts);
  const std::string head =
      tensors.contains("output.weight") ? "output.weight" : "token_embd.weight";
  std::map<Request, double> weights;
  double total = 0;
  for (const auto& [name, tensor] : tensors) {
    // A prompt takes only its last token through the head.
    const bool is_multiplied =
        name.starts_with("blk.") || (name == head && phase == Phase::kDecode);
    std::optional<Request> request = request_for(name, tensors);
    // The plug-in leaves float weights to llama.cpp.
    if (!is_multiplied || !request || !is_quantized(tensor.type)) continue;
    double weight = static_cast<double>(tensor.shape[0] * tensor.shape[1]);
    if (auto* experts = std::get_if<ExpertsRequest>(&*request)) {
      experts->phase = phase;
      experts->tokens = tokens;
      experts->active_experts = std::min(active_experts, experts->experts);
      weight *= experts->active_experts;
    } else {
      std::get<DenseRequest>(*request).phase = phase;
      std::get<DenseRequest>(*request).tokens = tokens;
    }
    weights[bucketed(*request)] += weight;
    total += weight;
  }
  std::erase_if(weights,
                [&](const auto& entry) { return entry.second < kLeastTunedShare * total; });
  return heaviest_first(weights);
}

}  // namespace dyno
