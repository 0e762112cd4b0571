#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/prediction/hardware.h"
#include "results/forecast.h"

namespace dyno {

// These are llama.cpp's -ngl, which counts the LM head as a layer, and its --n-cpu-moe. We choose
// whichever is absent.
struct Offload {
  std::optional<int> gpu_layers{};
  std::optional<int> cpu_expert_layers{};
};

// A placement says which device holds which layer, as llama.cpp would split the model, and how much
// memory that takes. The host is device 0, and the accelerators follow.
class Placement {
 public:
  static constexpr int kHost = 0;

  Placement(const CostModel& cost, const Hardware& hardware, int64_t context, int gpu_layers,
            int cpu_expert_layers);

  // Chooses the fastest placement that fits and agrees with `given`. If none fits, it offloads as
  // much as `given` allows.
  static Placement choose(const CostModel& cost, const Hardware& hardware, int64_t context,
                          Offload given);

  int gpu_layers() const { return gpu_layers_; }
  int cpu_expert_layers() const { return cpu_expert_layers_; }
  int device_count() const { return static_cast<int>(hardware_->accelerators.size()) + 1; }
  const HardwareDevice& device(int index) const;
  int device_of(int layer, bool routed) const;

  std::vector<DeviceMemory> memory(int64_t context) const;
  bool fits(int64_t context) const;
  // Gives the longest context that fits with the layers where they are, up to the model's trained
  // context. It is 0 if even the weights do not fit.
  int64_t max_context() const;
  // Gives the layers on each accelerator, as in "20/13". It is empty unless there are several.
  std::string tensor_split() const;

 private:
  const CostModel* cost_;
  const Hardware* hardware_;
  int gpu_layers_;
  int cpu_expert_layers_;
  std::vector<int> devices_;  // This has the device of each layer, and then of the LM head.
};

}  // namespace dyno
