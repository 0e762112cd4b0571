#pragma once

#include "hardware/survey.h"
#include "plugin/flash_attention.h"
#include "plugin/matmuls.h"
#include "plugin/profile_plans.h"

namespace dyno::plugin {

// The state that all the plug-in's backends and buffers in one process share.
struct PluginContext {
  const KernelSet& kernels;
  Machine machine;
  ThreadPool::Team team;
  // This is the folder of tuning profiles. If it is empty, heuristic plans are used.
  Path profiles;
};

// Returns whether a model's matrix should be repacked in a WeightBuffer or read where llama.cpp has
// it, or nothing if it is left to ggml.
std::optional<WeightLayout> wanted_layout(const ggml_tensor& weights);

// Computes the graphs of one ggml backend instance.
class Executor {
 public:
  explicit Executor(const PluginContext& plugin_context)
      : plugin_context_(plugin_context),
        threads_(plugin_context.machine.placement.default_threads) {}

  void set_threads(int threads) { threads_ = std::max(threads, 1); }

  bool takes_attention(const ggml_tensor& node);

  // The graph may hold only views, and nodes that can_multiply or can_attend accepts.
  void compute(ggml_cgraph& graph);

  // Returns a sentence that says how many nodes of each kind have been computed.
  std::string describe_work() const;

 private:
  // The threads, buffers and plans for one thread count. llama.cpp may use one count for prefill
  // and another for decode.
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
