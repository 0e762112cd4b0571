#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "compute/engine/device.h"
#include "compute/engine/requests.h"

namespace dyno {

// Returns the device's form of the plan for a request, or null to use the device's heuristic.
using PlanChooser = std::function<const DevicePlan*(const Request&)>;

// Holds the plans for each size of pass. They are chosen when the first pass of that size runs.
class PlanBook {
 public:
  struct Layer {
    const DevicePlan* query_key_value = nullptr;
    const DevicePlan* attention = nullptr;  // In a recurrent layer, this is the delta net's.
    const DevicePlan* attention_output = nullptr;
    FeedForwardPlans feed_forward{};
    FeedForwardPlans parallel_ffn{};
  };

  PlanBook(ModelRequests requests, int layers, PlanChooser choose)
      : requests_(std::move(requests)), layers_(layers), choose_(std::move(choose)) {}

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
