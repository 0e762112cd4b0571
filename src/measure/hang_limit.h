#pragma once

#include <optional>

#include "backends/backend.h"
#include "model/cost/cost.h"

// Decides how long a process may take before it is killed as hung. There is no clock in here.
namespace dyno {

// Even an unoptimized build on a slow machine is assumed to reach this rate.
inline constexpr double kSlowestOperationsPerSecond = 0.25e9;

// Gives the time that a process has to start. The time for its work comes on top of this.
double allowed_start_seconds(std::optional<double> budget_seconds);

// An earlier process that succeeded. Its time shows how fast its backend is.
struct Precedent {
  Workload workload;
  double seconds;
};

class HangLimit {
 public:
  // `model` is null when only a server has the model's file.
  HangLimit(const GgufModel* model, TensorType kv_type, std::optional<double> budget_seconds);

  // Gives the limit for a process that loads no model.
  double start_seconds() const { return allowed_start_seconds(budget_seconds_); }

  // `precedent` is the backend's latest process at the same thread count, if there was one.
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
