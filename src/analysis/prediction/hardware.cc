#include "analysis/prediction/hardware.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "hardware/gpu.h"

namespace dyno {
namespace {

constexpr std::array<std::string_view, 5> kDeviceClassNames{"cpu", "apple", "nvidia", "strix_halo",
                                                            "dgx_spark"};

// Where a device's arithmetic is not known, it is assumed to do this many float operations for each
// byte of bandwidth. For GPUs the figure is arbitrary: the speed model was fitted with it.
constexpr double kFloatOperationsPerByte = 12;
// This is the same ratio for int8 operations.
constexpr double kIntegerOperationsPerByte = 48;

// A probe reads this share of the rated bandwidth of unified memory.
constexpr double kProbedShareOfUnified = 0.85;
// A probe reads this share of a discrete card's rated bandwidth.
constexpr double kProbedShareOfCard = 0.92;

// macOS keeps a quarter of the memory from the GPU, unless told otherwise.
constexpr double kAppleGpuShare = 0.75;

// This is llama.cpp's default for --fit-target.
constexpr int64_t kCardMarginBytes = kGibibyte;

// Each of these names several GPUs. As a value of --device, it is short for the first in the table.
constexpr std::string_view kDeviceShorthands[] = {
    "A100", "A100 80GB", "H100", "Apple M3 Max", "Apple M4 Max", "Apple M5 Max", "Arc A770"};

DeviceClass class_of_gpu(std::string_view name) {
  if (gpu_name_has_word(name, {"apple"})) return DeviceClass::kApple;
  if (gpu_name_has_word(name, {"gb10", "spark"})) return DeviceClass::kDgxSpark;
  if (gpu_name_has_word(name, {"strix", "8060s", "8050s", "395"})) return DeviceClass::kStrixHalo;
  return DeviceClass::kNvidia;
}

bool is_device_shorthand(std::string_view name) {
  const GpuName typed = parse_gpu_name(name);
  return std::any_of(std::begin(kDeviceShorthands), std::end(kDeviceShorthands),
                     [&](std::string_view shorthand) {
                       const GpuName known = parse_gpu_name(shorthand);
                       return known.model == typed.model && known.gibibytes == typed.gibibytes;
                     });
}

std::string describe_rated(std::span<const RatedGpu> gpus) {
  std::vector<std::string> parts;
  for (const RatedGpu& gpu : gpus) {
    parts.push_back(fmt::format("'{}' at {} GB/s", gpu.name, gpu.gigabytes_per_second));
  }
  return join(parts, ", ");
}

// Gives first the GPU that `name` means. If the name is a shorthand, the others that match follow.
std::vector<RatedGpu> require_rated(const std::string& name) {
  for (const char* prefix : {"", "Apple ", "RTX ", "RX ", "Arc "}) {
    const std::string whole = prefix + name;
    std::vector<RatedGpu> matches = match_rated_gpus(whole);
    if (matches.size() == 1 || (!matches.empty() && is_device_shorthand(whole))) return matches;
    if (!matches.empty()) {
      throw UsageError("'{}' could be any of {}. Name one of them.", name, describe_rated(matches));
    }
    std::vector<RatedGpu> of_other_sizes = match_rated_gpus(parse_gpu_name(whole).model);
    if (!of_other_sizes.empty()) {
      throw UsageError(
          "'{}' is not in the table of devices with that memory or those cores. The table has {}. "
          "Name one and give --memory, or give --bandwidth GBPS and --device-class.",
          name, describe_rated(of_other_sizes));
    }
  }
  std::vector<std::string> names;
  for (const RatedGpu& gpu : rated_gpus()) names.emplace_back(gpu.name);
  throw UsageError(
      "'{}' is not in the table of devices; the nearest is '{}'. Give --bandwidth GBPS and "
      "--device-class for it, or use one of: {}.",
      name, nearest_word(name, names), join(names, ", "));
}

int64_t usable_bytes(DeviceClass kind, int64_t memory_bytes) {
  const double share = kind == DeviceClass::kApple ? kAppleGpuShare : 1;
  return static_cast<int64_t>(share * static_cast<double>(memory_bytes));
}

HardwareDevice named_device(const std::string& name) {
  const std::vector<RatedGpu> matches = require_rated(name);
  const RatedGpu& rated = matches.front();
  const std::optional<int64_t> gibibytes = parse_gpu_name(name).gibibytes;
  HardwareDevice device = device_of_class(class_of_gpu(rated.name), rated.gigabytes_per_second);
  device.name = rated.name;
  device.memory_bytes = usable_bytes(device.kind, gibibytes.value_or(rated.gibibytes) * kGibibyte);
  device.origin = "rated";
  if (!gibibytes && !parse_gpu_name(rated.name).gibibytes) {
    device.origin += fmt::format(", as '{} {}GB'", rated.name, rated.gibibytes);
  }
  if (matches.size() > 1) {
    device.origin += "; not " + describe_rated(std::span(matches).subspan(1));
  }
  return device;
}

}  // namespace

DeviceClass parse_device_class(std::string_view name) {
  std::string wanted = to_lower(trim(name));
  std::replace(wanted.begin(), wanted.end(), '-', '_');
  const auto* found = std::find(kDeviceClassNames.begin(), kDeviceClassNames.end(), wanted);
  if (found == kDeviceClassNames.end()) {
    throw UsageError(
        "there is no device class '{}'. Use apple, nvidia, strix_halo, dgx_spark or cpu.", name);
  }
  return static_cast<DeviceClass>(found - kDeviceClassNames.begin());
}

std::string_view device_class_name(DeviceClass kind) {
  return kDeviceClassNames.at(static_cast<size_t>(kind));
}

int64_t HardwareDevice::margin_bytes() const {
  return is_cpu() || is_unified ? 0 : kCardMarginBytes;
}

std::string HardwareDevice::describe() const {
  return fmt::format("{}{}: {} GB/s, {} ({})", is_remote ? "RPC worker " : "", name,
                     format_number(1e-9 * rates.bytes),
                     memory_bytes > 0 ? format_bytes(memory_bytes) + " usable" : "memory unknown",
                     origin);
}

HardwareDevice device_of_class(DeviceClass kind, double gigabytes_per_second) {
  const double bytes = 1e9 * gigabytes_per_second;
  return {.name = std::string(device_class_name(kind)),
          .kind = kind,
          .rates = {bytes, kFloatOperationsPerByte * bytes, kIntegerOperationsPerByte * bytes},
          .is_unified = kind != DeviceClass::kNvidia,
          .origin = "as given"};
}

std::vector<HardwareDevice> named_devices(std::string_view names) {
  std::string listed(names);
  for (size_t plus = 0; (plus = listed.find(" + ")) != std::string::npos;) listed[plus + 1] = ',';
  std::vector<HardwareDevice> devices;
  for (const std::string_view name : split(listed, ',')) {
    for (const std::string& one : expand_gpu_name(name)) devices.push_back(named_device(one));
  }
  return devices;
}

std::optional<HardwareDevice> probed_device(const DeviceFigures& figures) {
  if (!figures.p50) return std::nullopt;
  // mesh-llm's file lists a CPU as a GPU where there is none.
  const std::string lower = to_lower(figures.name);
  const bool is_cpu = figures.is_cpu() || lower.find("epyc") != std::string::npos ||
                      lower.find("xeon") != std::string::npos ||
                      lower.find("processor") != std::string::npos;
  const DeviceClass kind = is_cpu ? DeviceClass::kCpu : class_of_gpu(figures.name);
  double share = figures.unified ? kProbedShareOfUnified : kProbedShareOfCard;
  if (is_cpu || figures.basis == Basis::kEstimated) share = 1;
  HardwareDevice device = device_of_class(kind, figures.p90.value_or(*figures.p50) / share);
  device.name = figures.name;
  device.memory_bytes = usable_bytes(kind, figures.memory_bytes);
  device.is_unified = figures.unified;
  device.origin = figures.basis == Basis::kEstimated ? "the maker's figure" : figures.basis.name();
  if (share < 1) device.origin += fmt::format(", and taken as {:.0f}% of its rating", 100 * share);
  if (is_cpu) device.median_share = *figures.p50 / figures.p90.value_or(*figures.p50);
  if (is_cpu && figures.fp32) device.rates.float_operations = 1e12 * *figures.fp32;
  if (is_cpu && figures.int8) device.rates.integer_operations = 1e12 * *figures.int8;
  return device;
}

HardwareDevice typical_host() {
  HardwareDevice host = device_of_class(DeviceClass::kCpu, 60);
  host.name = "host";
  host.is_stand_in = true;
  host.memory_bytes = 64 * kGibibyte;
  host.origin = "typical; see --host-bandwidth, --host-memory";
  return host;
}

}  // namespace dyno
