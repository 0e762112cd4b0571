#pragma once

#include "hardware/survey.h"
#include "plugin/flash_attention.h"
#include "plugin/matmuls.h"
#include "plugin/profile_plans.h"

namespace dyno::plugin {

// What all of a process's backends and buffers share.
struct PluginContext {
  const KernelSet& kernels;
  Machine machine;
  ThreadPool::Team team;
  Path profiles;  // Empty for heuristic plans.
};

// Whether a model's matrix is better off in a WeightBuffer than with ggml.
bool wants_weights(const ggml_tensor& weights);

// The work of one of ggml's backends.
class Executor {
 public:
  explicit Executor(const PluginContext& plugin_context)
      : plugin_context_(plugin_context),
        threads_(plugin_context.machine.placement.default_threads) {}

  void set_threads(int threads) { threads_ = std::max(threads, 1); }

  bool takes_attention(const ggml_tensor& node);

  // Of nodes that can_multiply or can_attend accepts, and views.
  void compute(ggml_cgraph& graph);

  // How many nodes of each kind it has computed, as a sentence.
  std::string describe_work() const;

 private:
  // llama.cpp may have one thread count for prompts and another for decoding.
  struct Workspace {
    Workspace(const PluginContext& plugin_context, int threads);

    cpu::Workers workers;
    Matmuls matmuls{workers};
    FlashAttention attention{workers};
    ProfilePlans plans;
  };

  void multiply_pending(Workspace& workspace);

  const PluginContext& plugin_context_;
  int threads_;
  std::map<int, Workspace> workspaces_;
  std::vector<const ggml_tensor*> pending_;
  int64_t probe_tokens_ = 0;
  bool is_past_probe_ = false;
  int64_t dense_nodes_ = 0;
  int64_t expert_nodes_ = 0;
  int64_t tuned_nodes_ = 0;
  int64_t attention_nodes_ = 0;
};

}  // namespace dyno::plugin
