#pragma once

#include <functional>

#include "compute/engine/device.h"
#include "compute/engine/requests.h"

namespace dyno {

// The device's form of the plan for a request; null for its heuristic.
using PlanChooser = std::function<const DevicePlan*(const Request&)>;

// The plans of each size of pass, asked for when the first such pass comes.
class PlanBook {
 public:
  struct Layer {
    const DevicePlan* query_key_value = nullptr;
    const DevicePlan* attention = nullptr;
    const DevicePlan* attention_output = nullptr;
    FeedForwardPlans feed_forward{};
  };

  PlanBook(const ModelRequests& requests, int layers, PlanChooser choose)
      : requests_(requests), layers_(layers), choose_(std::move(choose)) {}

  const std::vector<Layer>& layers(Phase phase, int tokens);
  const DevicePlan* head(int tokens) { return plan_of(requests_.of_head(tokens)); }

 private:
  const DevicePlan* plan_of(const std::optional<Request>& request);

  ModelRequests requests_;
  int layers_;
  PlanChooser choose_;
  std::map<Request, const DevicePlan*> by_request_;
  std::map<std::pair<Phase, int>, std::vector<Layer>> by_pass_;
};

}  // namespace dyno
