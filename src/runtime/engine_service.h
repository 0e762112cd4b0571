#pragma once

#include <functional>
#include <memory>

#include "base/random.h"
#include "engine/transformer.h"
#include "hardware/survey.h"
#include "protocol/messages.h"

namespace dyno {

// The requests that run a model.
class EngineService {
 public:
  explicit EngineService(const Machine& machine) : machine_(machine) {}

  protocol::Loaded load(const protocol::Load& request, const KernelSet& kernels);
  protocol::Measured measure(const protocol::Measure& request);
  protocol::Profiled profile(const protocol::Profile& request);
  protocol::Generated generate(const protocol::Generate& request, const KernelSet& kernels,
                               const std::function<void(std::string)>& on_text);

 private:
  void open(const std::string& path);
  // `request` has the threads, the cache type and the adapter.
  template <class Request>
  void upload(const Request& request, const KernelSet& kernels, int context);
  // Fills the cache and warms up, and returns the test's tokens.
  std::vector<int> start_test(bool prefill, int tokens, int depth);
  std::span<const float> run_test(bool prefill, std::span<const int> tokens);
  std::vector<int> random_tokens(int count);

  const Machine& machine_;
  std::unique_ptr<GgufModel> model_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Transformer> transformer_;
  Random random_{1};
};

}  // namespace dyno
