#pragma once

#include <optional>

#include "analysis/roofline.h"
#include "results/device_figures.h"

// The devices that a prediction is for.
namespace dyno {

enum class DeviceClass { kCpu, kApple, kNvidia, kStrixHalo, kDgxSpark };

// Throws UsageError.
DeviceClass parse_device_class(std::string_view name);
std::string_view device_class_name(DeviceClass kind);

struct HardwareDevice {
  std::string name;
  DeviceClass kind = DeviceClass::kCpu;
  // A CPU's bandwidth is what a program can read, and a GPU's is the maker's figure.
  Roofs rates{};
  double usual_share = 1;    // Of that bandwidth: a probe's median over its fast end.
  int64_t memory_bytes = 0;  // That a model may use; 0 for no known limit.
  bool is_unified = false;   // Its memory is the host's.
  bool is_remote = false;    // An RPC worker.
  bool is_stand_in = false;  // For a host that nothing is known of.
  std::string origin{};      // Of its figures.

  bool is_cpu() const { return kind == DeviceClass::kCpu; }
  // The memory that llama.cpp leaves free on a card when it fits a model to it.
  int64_t margin_bytes() const;
  // An unknown memory rules nothing out.
  bool may_hold(int64_t bytes) const {
    return memory_bytes == 0 || bytes + margin_bytes() <= memory_bytes;
  }
  std::string describe() const;
};

struct Hardware {
  HardwareDevice host;
  std::vector<HardwareDevice> accelerators{};  // In llama.cpp's order: RPC workers first.
  bool is_this_machine = false;
  std::vector<std::string> unrated_gpus{};  // Left out, because their bandwidth is not known.
  Disturbance disturbance{};                // Of the probe that its figures come from.
};

HardwareDevice device_of_class(DeviceClass kind, double gigabytes_per_second);

// From the built-in table; "2x RTX 3090, M4 Max 64GB" gives three. Throws UsageError with the
// candidates for a name that is unknown or ambiguous.
std::vector<HardwareDevice> named_devices(std::string_view names);

// From a fingerprint's line. Nothing for a device of unknown bandwidth.
std::optional<HardwareDevice> probed_device(const DeviceFigures& figures);

// Stands in for the host of a GPU that is known only by name.
HardwareDevice typical_host();

}  // namespace dyno
