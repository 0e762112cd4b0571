#pragma once

#include "dyno/tuner.h"
#include "engine/cpu/plans.h"
#include "model/gguf_header.h"

// The tuner knows a model by the steps of our own engine, and ggml hands over single products.
namespace dyno::plugin {

// The step at one token that the matrix of this name is part of, given the model's others.
std::optional<Request> request_for(std::string_view name,
                                   const std::map<std::string, Tensor>& shapes);

class ProfilePlans {
 public:
  ProfilePlans(const DeviceIdentity& device, const Path& folder);

  // Null where the profile has none.
  const cpu::CpuPlan* find(Request request, int tokens, int active_experts);

 private:
  std::optional<cpu::CpuPlan> stored_plan(Request request) const;

  Tuner tuner_;
  std::map<Request, std::optional<cpu::CpuPlan>> by_request_;
};

}  // namespace dyno::plugin
