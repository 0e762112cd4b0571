#pragma once

#include "analysis/prediction/hardware.h"

// Which device holds which layer, as llama.cpp divides a model, and the memory that it takes.
namespace dyno {

// llama.cpp's -ngl, in which the head counts as a layer, and --n-cpu-moe. What is absent is chosen.
struct Offload {
  std::optional<int> gpu_layers{};
  std::optional<int> cpu_expert_layers{};
};

struct DeviceMemory {
  int64_t weight_bytes = 0;
  int64_t cache_bytes = 0;
  int64_t buffer_bytes = 0;
  int layers = 0;

  int64_t total_bytes() const { return weight_bytes + cache_bytes + buffer_bytes; }
};

// Devices are numbered from the host, which is 0; the hardware's accelerators follow.
class Placement {
 public:
  Placement(const CostModel& cost, const Hardware& hardware, int64_t context, int gpu_layers,
            int cpu_expert_layers);

  // The fastest that fits, of those that `given` leaves open; or else everything offloaded.
  static Placement choose(const CostModel& cost, const Hardware& hardware, int64_t context,
                          Offload given);

  int gpu_layers() const { return gpu_layers_; }
  int cpu_expert_layers() const { return cpu_expert_layers_; }
  int device_count() const { return static_cast<int>(hardware_->accelerators.size()) + 1; }
  const HardwareDevice& device(int index) const;
  int device_of(int layer, bool routed) const;

  std::vector<DeviceMemory> memory(int64_t context) const;
  bool fits(int64_t context) const;
  // With the layers where they are, up to the model's own limit. 0 if the weights do not fit.
  int64_t largest_context() const;
  // Layers on each accelerator, as in "20/13"; empty unless there are several.
  std::string tensor_split() const;

 private:
  const CostModel* cost_;
  const Hardware* hardware_;
  int gpu_layers_;
  int cpu_expert_layers_;
  std::vector<int> devices_;  // Of each layer, and of the head.
};

}  // namespace dyno
