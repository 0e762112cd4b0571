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

  protocol::Loaded load(const protocol::Load& request);
  protocol::Measured measure(const protocol::Measure& request);
  protocol::Generated generate(const protocol::Generate& request,
                               const std::function<void(std::string)>& on_text);

 private:
  void open(const std::string& path);
  void upload(int threads, const std::string& kv_type, int context);
  std::vector<int> random_tokens(int count);

  const Machine& machine_;
  std::unique_ptr<GgufModel> model_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Transformer> transformer_;
  Random random_{1};
};

}  // namespace dyno
