// Makes kernel cases in one model's shapes.
#include <algorithm>
#include <limits>
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/reporter.h"
#include "base/text.h"
#include "commands/kernels/case_list.h"
#include "commands/kernels/kernel_catalog.h"
#include "model/arch/model_spec.h"
#include "model/synthetic/synthetic.h"

namespace dyno {
namespace case_list {
namespace {

KernelCase matmul_of(const Tensor& matrix) {
  const auto size = [&](size_t axis) {
    return static_cast<int>(std::min<int64_t>(matrix.shape[axis], std::numeric_limits<int>::max()));
  };
  return matmul_case(matrix.type, size(1), size(0));
}

// `matrix` holds the experts' up matrices, with their gates too if it is fused.
KernelCase experts_of(const Tensor& matrix, bool is_fused, const ModelSpec& spec) {
  KernelCase shape = experts_case(matmul_of(matrix), spec.shape.active_experts, spec.shape.experts);
  if (is_fused) shape.rows /= 2;
  const auto layer = std::find_if(spec.layers.begin(), spec.layers.end(), [](const LayerSpec& one) {
    return std::holds_alternative<ExpertsFfnSpec>(one.ffn);
  });
  if (layer != spec.layers.end()) {
    const auto& experts = std::get<ExpertsFfnSpec>(layer->ffn);
    shape.activation = experts.style.activation;
    shape.shared_rows = experts.shared_width;
    if (experts.has_selection_biases) shape.scoring = KernelCase::Scoring::kSigmoid;
  }
  // A case has one weight type, and the rows of its down matrices must be whole blocks of that
  // type.
  const int64_t block = find_traits(matrix.type)->block_weights;
  if (shape.rows % block != 0 || shape.shared_rows % block != 0) shape.type = TensorType::kQ5_0;
  return shape;
}

void add_layer_attention(const AttentionDimensions& sizes, bool is_latent, bool quick,
                         Catalog& catalog) {
  const auto of_kind = [&](CaseKind kind) {
    KernelCase shape = attention_case(kind, {sizes.heads, sizes.kv_heads, sizes.key_size});
    if (is_latent) shape.value_size = sizes.value_size;
    return shape;
  };
  const Numbers all{128, 512, 2048, 4096};
  catalog.add_attention(of_kind(CaseKind::kAttentionPrefill), quick ? Numbers{256} : all);
  catalog.add_attention(of_kind(CaseKind::kAttentionDecode), quick ? Numbers{4096} : all);
  const KernelCase paged = of_kind(CaseKind::kPagedDecode);
  catalog.add_attention(paged, {1024}, 4);
  if (sizes.window > 0) catalog.add_attention(windowed(paged, sizes.window), {4096});
  catalog.add_ropes(sizes.heads, sizes.key_size, quick ? Numbers{32} : Numbers{1, 128});
}

// Adds the cases of each distinct kind of attention layer.
void add_model_attention(const ModelSpec& spec, bool quick, Catalog& catalog) {
  std::set<std::tuple<int, int, int, int>> seen;
  for (const LayerSpec& layer : spec.layers) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    const auto* latent = std::get_if<LatentAttentionSpec>(&layer.mixer);
    if (attention == nullptr && latent == nullptr) continue;
    const AttentionDimensions& sizes =
        latent != nullptr ? latent->dimensions : attention->dimensions;
    if (sizes.heads > 0 && sizes.kv_heads > 0 &&
        seen.emplace(sizes.heads, sizes.kv_heads, sizes.key_size, sizes.window).second) {
      add_layer_attention(sizes, latent != nullptr, quick, catalog);
    }
  }
}

// All of a model's delta nets have one shape.
void add_model_delta_net(const ModelSpec& spec, const Numbers& token_counts, Catalog& catalog) {
  for (const LayerSpec& layer : spec.layers) {
    const auto* recurrent = std::get_if<RecurrentSpec>(&layer.mixer);
    if (recurrent == nullptr || recurrent->kind != RecurrentSpec::Kind::kDeltaNet) continue;
    KernelCase delta = delta_net_case({recurrent->heads, recurrent->groups, recurrent->state_size});
    delta.taps = recurrent->history_tokens + 1;
    return catalog.add_delta_net(delta, token_counts);
  }
}

// Adds a case for each distinct shape and type. The output head only ever sees one token, because a
// forward pass computes logits for its last token alone.
void add_model_matmuls(const GgufModel& model, const ModelSpec& spec, const Numbers& token_counts,
                       const std::vector<TensorType>& types, Catalog& catalog, Reporter& reporter) {
  std::set<std::string> lacking;
  for (const Tensor& tensor : model.tensors()) {
    const bool is_head = tensor.name == weight_name(spec.head());
    const bool is_matrix = tensor.shape[1] > 1 && tensor.name.ends_with(".weight") &&
                           !tensor.name.ends_with("conv1d.weight");
    if (!is_matrix || !(is_head || tensor.name.starts_with("blk."))) continue;
    if (std::count(types.begin(), types.end(), tensor.type) == 0) {
      lacking.insert(type_name(tensor.type));
    } else if (tensor.shape[2] == 1) {
      catalog.add_each(matmul_of(tensor), is_head ? Numbers{1} : token_counts);
    } else if (tensor.name.ends_with("_up_exps.weight")) {
      const bool is_fused = tensor.name.ends_with("gate_up_exps.weight");
      catalog.add_each(experts_of(tensor, is_fused, spec), token_counts);
    }
  }
  if (lacking.empty()) return;
  reporter.warning(
      fmt::format("our engine has no kernel for this model's {} weights; they are left out.",
                  join({lacking.begin(), lacking.end()}, ", ")));
}

}  // namespace
}  // namespace case_list

std::vector<KernelCase> model_cases(const ModelSource& source, bool quick,
                                    const std::vector<TensorType>& types, Reporter& reporter) {
  using namespace case_list;
  const ModelSpec spec = read_spec(source.model());
  const Numbers token_counts = quick ? Numbers{1, 32} : Numbers{1, 4, 32, 512};
  Catalog catalog;
  add_model_attention(spec, quick, catalog);
  add_model_delta_net(spec, token_counts, catalog);
  catalog.add_norms({spec.shape.hidden});
  add_model_matmuls(source.model(), spec, token_counts, types, catalog, reporter);
  if (const Tensor* query = source.model().find("blk.0.attn_q.weight");
      query != nullptr && is_weight_type(query->type)) {
    catalog.add_loras(matmul_of(*query), quick ? Numbers{1} : Numbers{1, 32});
  }
  catalog.add_end_to_end(case_model_name(source), {quick ? 32 : 128});
  // A model's header may hold any numbers, and a runtime accepts only a case whose name parses.
  try {
    for (const KernelCase& made : catalog.cases) parse_kernel_case(made.name());
  } catch (const UsageError& failure) {
    throw Error("the shapes of {} do not make kernel cases: {}", source.name(), failure.what());
  }
  return catalog.cases;
}

std::string case_model_name(const ModelSource& source) {
  const std::string& name = source.name();
  return std::string(
      trim(name.starts_with(kSyntheticPrefix) ? name.substr(kSyntheticPrefix.size()) : name));
}

}  // namespace dyno
