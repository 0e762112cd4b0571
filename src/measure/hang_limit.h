#pragma once

#include <optional>

#include "backends/backend.h"
#include "model/cost/cost.h"

// How long a process may take before it is held to hang. There is no clock in here.
namespace dyno {

inline constexpr double kSlowestOperationsPerSecond = 0.25e9;

// Before the time for any work.
double allowed_start_seconds(std::optional<double> budget_seconds);

// A process that ended well.
struct Precedent {
  Workload workload;
  double seconds;
};

class HangLimit {
 public:
  // `model` is null when only a server has it.
  HangLimit(const GgufModel* model, TensorType kv_type, std::optional<double> budget_seconds);

  // For a process that loads no model.
  double start_seconds() const { return allowed_start_seconds(budget_seconds_); }

  // `precedent` is this backend's latest at the same thread count, if it has one.
  double seconds_for(const Workload& workload, const Precedent* precedent = nullptr) const;

 private:
  struct Operations {
    double prefill = 0;
    double decode = 0;
  };
  Operations operations_of(const Workload& workload) const;

  std::optional<CostModel> cost_;
  double loading_seconds_;
  std::optional<double> budget_seconds_;
};

}  // namespace dyno
