#pragma once

#include <functional>
#include <memory>

#include "base/random.h"
#include "runtimes/service/provider.h"

namespace dyno {

// Handles the requests that run a model.
class EngineService {
 public:
  protocol::Loaded load(const protocol::Load& request, Provider& provider);
  protocol::Measured measure(const protocol::Measure& request);
  protocol::Profiled profile(const protocol::Profile& request);
  protocol::Generated generate(const protocol::Generate& request,
                               const std::function<void(std::string)>& on_text);

  // Throws if no model is loaded.
  Session& session();

 private:
  // Fills the KV cache to the test's depth, warms up, and returns the test's tokens.
  std::vector<int> start_test(const protocol::Measure& test);
  std::span<const float> run_test(const protocol::Measure& test, std::span<const int> tokens);
  void go_to_depth(const protocol::Measure& test);
  std::vector<int> random_tokens(int count);

  std::unique_ptr<Session> session_;
  std::string model_;  // This is the path of the session's model.
  Random random_{1};
};

}  // namespace dyno
