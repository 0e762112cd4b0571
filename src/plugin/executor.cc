#include "plugin/executor.h"

#include <fmt/core.h>

#include "base/os/environment.h"
#include "compute/engine/tuning/cpu_target.h"

namespace dyno::plugin {

// Only quantized weights are taken. ggml's own kernels are about as fast for float weights, and
// ggml may use those in operations other than matmuls. The plug-in is shown one tensor at a time,
// so only whoever starts it can know that the widened model fits in memory.
std::optional<WeightLayout> wanted_layout(const ggml_tensor& weights) {
  if (!ggml_is_quantized(weights.type) || environment_variable("LLM_DYNO_PLUGIN_REPACK") == "0") {
    return std::nullopt;
  }
  const bool stays =
      is_widened(type_of(weights)) && environment_variable("LLM_DYNO_PLUGIN_WIDEN") != "1";
  return stays ? WeightLayout::kInPlace : WeightLayout::kRepacked;
}

Executor::Workspace::Workspace(const PluginContext& plugin_context, int threads)
    : workers(plugin_context.kernels, plugin_context.team, threads),
      plans(make_cpu_target(plugin_context.kernels, plugin_context.machine, threads),
            plugin_context.profiles) {}

// With "-fa auto", llama.cpp first lays out a small trial graph, and turns flash attention off if
// that is assigned to a device other than the layer's own. Attention is therefore left to ggml's
// CPU backend until a graph with another token count has been seen, or any graph has been computed.
bool Executor::takes_attention(const ggml_tensor& node) {
  if (node.op != GGML_OP_FLASH_ATTN_EXT) return false;
  const int64_t tokens = node.ne[2] * node.ne[3];
  if (probe_tokens_ == 0) probe_tokens_ = tokens;
  is_past_probe_ = is_past_probe_ || tokens != probe_tokens_;
  return is_past_probe_ && can_attend(node);
}

void Executor::compute(ggml_cgraph& graph) {
  is_past_probe_ = true;
  Workspace& workspace = workspaces_.try_emplace(threads_, plugin_context_, threads_).first->second;
  pending_.clear();
  for (const ggml_tensor* node : std::span(ggml_graph_nodes(&graph), ggml_graph_n_nodes(&graph))) {
    if ((node->flags & GGML_TENSOR_FLAG_COMPUTE) == 0 || ggml_nelements(node) == 0) continue;
    if (node->op == GGML_OP_FLASH_ATTN_EXT) {
      multiply_pending(workspace);
      workspace.attention.run(*node);
      ++attention_nodes_;
    } else if (node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID) {
      if (!pending_.empty() && !share_input(*pending_.front(), *node)) multiply_pending(workspace);
      pending_.push_back(node);
    }
  }
  multiply_pending(workspace);
}

void Executor::multiply_pending(Workspace& workspace) {
  if (pending_.empty()) return;
  const ggml_tensor& first = *pending_.front();
  const auto* weight = static_cast<const Weight*>(owner_of(*first.src[0]).extra);
  const std::optional<Request> request = weight == nullptr ? std::nullopt : weight->request;
  const bool has_experts = first.op == GGML_OP_MUL_MAT_ID;
  const auto active_experts = static_cast<int>(has_experts ? first.ne[1] : 1);
  const ProfilePlans::Entry chosen =
      request ? workspace.plans.find(
                    *request, static_cast<int>(ggml_nrows(&first) / active_experts), active_experts)
              : ProfilePlans::Entry{};
  workspace.matmuls.run(pending_, chosen.plan);
  (has_experts ? expert_nodes_ : dense_nodes_) += std::ssize(pending_);
  if (chosen.is_measured) tuned_nodes_ += std::ssize(pending_);
  pending_.clear();
}

std::string Executor::describe_work() const {
  return fmt::format(
      "ran {} dense products and {} of experts, {} of them with a tuned plan, and {} attentions",
      dense_nodes_, expert_nodes_, tuned_nodes_, attention_nodes_);
}

}  // namespace dyno::plugin
