#pragma once

#include <optional>

#include "analysis/roofline.h"
#include "results/device_figures.h"

// These types describe the machine that a prediction is for, which need not be this one.
namespace dyno {

// The speed model has a set of weights for each class. Any discrete card counts as kNvidia.
enum class DeviceClass { kCpu, kApple, kNvidia, kStrixHalo, kDgxSpark };

// Throws UsageError for an unknown name.
DeviceClass parse_device_class(std::string_view name);
std::string_view device_class_name(DeviceClass kind);

struct HardwareDevice {
  std::string name;
  DeviceClass kind = DeviceClass::kCpu;
  // A CPU's bandwidth is what a program can read, and a GPU's is the maker's figure.
  Roofs rates{};
  double median_share = 1;   // This is the probe's median bandwidth over its 90th percentile.
  int64_t memory_bytes = 0;  // A model may use this much. It is 0 if that is not known.
  bool is_unified = false;   // It shares the host's memory.
  bool is_remote = false;    // It is an RPC worker.
  bool is_stand_in = false;  // It is a typical host, in place of one that is not known.
  std::string origin{};      // This says where its figures came from.

  bool is_cpu() const { return kind == DeviceClass::kCpu; }
  // Gives the memory that llama.cpp leaves free on a card when it fits a model to it.
  int64_t margin_bytes() const;
  // A device whose memory is not known may hold anything.
  bool may_hold(int64_t bytes) const {
    return memory_bytes == 0 || bytes + margin_bytes() <= memory_bytes;
  }
  std::string describe() const;
};

struct Hardware {
  HardwareDevice host;
  std::vector<HardwareDevice> accelerators{};  // RPC workers come first, as in llama.cpp.
  bool is_this_machine = false;
  std::vector<std::string> unrated_gpus{};  // These are left out, for want of a bandwidth.
  Disturbance disturbance{};                // This disturbed the probe behind the figures.
};

HardwareDevice device_of_class(DeviceClass kind, double gigabytes_per_second);

// Looks devices up in the built-in table: "2x RTX 3090, M4 Max 64GB" gives three. For a name that
// is unknown or ambiguous, it throws a UsageError that lists the candidates.
std::vector<HardwareDevice> named_devices(std::string_view names);

// Converts what a probe measured. It gives nothing for a device whose bandwidth is not known.
std::optional<HardwareDevice> probed_device(const DeviceFigures& figures);

// Stands in for the host of a GPU that is known only by name.
HardwareDevice typical_host();

}  // namespace dyno
