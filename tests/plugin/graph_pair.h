#pragma once

#include <ggml-backend.h>

#include "plugin/executor.h"
#include "support/support.h"

namespace dyno::test {

// One small graph, computed once by ggml's CPU backend and once by the plug-in's executor.
class GraphPair {
 public:
  using Shape = std::array<int64_t, 4>;

  // Makes the tensors of either side. Both get the same random numbers.
  class Builder {
   public:
    Builder(ggml_context* own, plugin::WeightBuffer* buffer, const KernelSet& kernels)
        : context(own), buffer_(buffer), kernels_(kernels) {}

    // Returns random weights, which are repacked on the plug-in's side.
    ggml_tensor* weights(TensorType type, const Shape& shape, const char* name = "weights");
    // Returns random weights that stay in the GGUF layout on both sides.
    ggml_tensor* stored_weights(TensorType type, const Shape& shape);
    ggml_tensor* values(TensorType type, const Shape& shape);
    ggml_tensor* integers(const Shape& shape, const std::vector<int32_t>& numbers) const;
    // Each entry of the mask is bias(position, token, stream).
    ggml_tensor* mask(const Shape& shape, const std::function<float(int, int, int)>& bias) const;

    ggml_context* const context;

   private:
    plugin::WeightBuffer* buffer_;
    const KernelSet& kernels_;
    int64_t used_bytes_ = 0;
    Random random_{7};
  };
  using Build = std::function<std::vector<ggml_tensor*>(Builder&)>;

  GraphPair(const KernelSet& kernels, int threads, const Path& profiles = {});

  // Returns the largest relative error among the results, or infinity if the plug-in declines a
  // node.
  double error_of(const Build& build);

  // Returns the values of each node as the plug-in computes them, or nothing if it declines one.
  std::vector<std::vector<float>> plugin_results(const Build& build);

  const plugin::Executor& executor() const { return executor_; }
  const plugin::PluginContext& plugin_context() const { return plugin_context_; }

 private:
  std::vector<std::vector<float>> compute(const Build& build, plugin::WeightBuffer* buffer);

  plugin::PluginContext plugin_context_;
  plugin::Executor executor_;
};

}  // namespace dyno::test
