#include "analysis/rig.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "hardware/gpu.h"

namespace dyno {
namespace {

constexpr std::array<std::string_view, 5> kDeviceClassNames{"cpu", "apple", "nvidia", "strix_halo",
                                                            "dgx_spark"};

// Operations for each byte of bandwidth, where the arithmetic is not known. For GPUs any figure
// would do: the speed model's weights were fitted with this one.
constexpr double kFloatOperationsPerByte = 12;
constexpr double kIntegerOperationsPerByte = 48;

// Of the maker's bandwidth, as a probe reads it.
constexpr double kProbedShareOfUnified = 0.85;
constexpr double kProbedShareOfCard = 0.92;

// macOS keeps a quarter of the memory from the GPU, unless told otherwise.
constexpr double kAppleGpuShare = 0.75;

DeviceClass class_of_gpu(std::string_view name) {
  const std::string lower = to_lower(name);
  const auto has = [&](const char* part) { return lower.find(part) != std::string::npos; };
  if (has("apple")) return DeviceClass::kApple;
  if (has("gb10") || has("spark")) return DeviceClass::kDgxSpark;
  if (has("strix") || has("8060s") || has("8050s") || has("395")) return DeviceClass::kStrixHalo;
  return DeviceClass::kNvidia;
}

RatedGpu require_rated(std::string name) {
  std::replace(name.begin(), name.end(), '_', ' ');
  for (const char* prefix : {"", "Apple ", "RTX ", "RX "}) {
    if (const std::optional<RatedGpu> rated = find_rated_gpu(prefix + name)) return *rated;
  }
  std::vector<std::string> names;
  for (const RatedGpu& gpu : rated_gpus()) {
    std::string joined(gpu.name);
    std::erase(joined, ' ');
    if (equal_ignoring_case(joined, name)) return gpu;
    names.emplace_back(gpu.name);
  }
  throw UsageError(
      "'{}' is not in the table of devices; the nearest is '{}'. Give --bandwidth GBPS and "
      "--device-class for it, or use one of: {}.",
      name, nearest_word(name, names), join(names, ", "));
}

// As in "M4 Max 64GB" and "RTX 4060 Ti 8 GB".
std::optional<int64_t> gibibytes_in(std::string_view name) {
  const std::string lower = to_lower(name);
  const size_t unit = std::min(lower.rfind("gb"), lower.rfind("gib"));
  if (unit == std::string::npos) return std::nullopt;
  const std::string_view before = trim(std::string_view(lower).substr(0, unit));
  const std::optional<int64_t> count =
      parse_integer(before.substr(before.find_last_not_of("0123456789") + 1));
  return count > 0 && count < 100'000 ? count : std::nullopt;
}

int64_t usable_bytes(DeviceClass kind, int64_t memory_bytes) {
  const double share = kind == DeviceClass::kApple ? kAppleGpuShare : 1;
  return static_cast<int64_t>(share * static_cast<double>(memory_bytes));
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

std::string RigDevice::describe() const {
  return fmt::format("{}{}: {} GB/s, {} ({})", is_remote ? "RPC worker " : "", name,
                     format_number(1e-9 * rates.bytes),
                     memory_bytes > 0 ? format_bytes(memory_bytes) + " usable" : "memory unknown",
                     origin);
}

RigDevice device_of_class(DeviceClass kind, double gigabytes_per_second) {
  const double bytes = 1e9 * gigabytes_per_second;
  return {.name = std::string(device_class_name(kind)),
          .kind = kind,
          .rates = {bytes, kFloatOperationsPerByte * bytes, kIntegerOperationsPerByte * bytes},
          .is_unified = kind != DeviceClass::kNvidia,
          .origin = "as given"};
}

std::vector<RigDevice> named_devices(std::string_view names) {
  std::string listed(names);
  for (size_t plus = 0; (plus = listed.find(" + ")) != std::string::npos;) listed[plus + 1] = ',';
  std::vector<RigDevice> devices;
  for (const std::string_view name : split(listed, ',')) {
    for (const std::string& one : expand_gpu_name(name)) {
      const RatedGpu rated = require_rated(one);
      RigDevice& device = devices.emplace_back(
          device_of_class(class_of_gpu(rated.name), rated.gigabytes_per_second));
      device.name = rated.name;
      device.memory_bytes =
          usable_bytes(device.kind, gibibytes_in(one).value_or(rated.gibibytes) * kGibibyte);
      device.origin = gibibytes_in(one)
                          ? "rated"
                          : fmt::format("rated, as '{} {}GB'", rated.name, rated.gibibytes);
    }
  }
  return devices;
}

std::optional<RigDevice> probed_device(const DeviceFigures& figures) {
  if (!figures.p50) return std::nullopt;
  // mesh-llm's file lists a CPU as a GPU where there is none.
  const std::string lower = to_lower(figures.name);
  const bool is_cpu = figures.label == "cpu" || lower.find("epyc") != std::string::npos ||
                      lower.find("xeon") != std::string::npos ||
                      lower.find("processor") != std::string::npos;
  const DeviceClass kind = is_cpu ? DeviceClass::kCpu : class_of_gpu(figures.name);
  double share = figures.unified ? kProbedShareOfUnified : kProbedShareOfCard;
  if (is_cpu || figures.basis == "estimated") share = 1;
  RigDevice device = device_of_class(kind, figures.p90.value_or(*figures.p50) / share);
  device.name = figures.name;
  device.memory_bytes = usable_bytes(kind, figures.memory_bytes);
  device.is_unified = figures.unified;
  device.origin = figures.basis == "estimated" ? "the maker's figure" : figures.basis;
  if (share < 1) device.origin += fmt::format(", and taken as {:.0f}% of its rating", 100 * share);
  if (is_cpu) device.usual_share = *figures.p50 / figures.p90.value_or(*figures.p50);
  if (is_cpu && figures.fp32) device.rates.float_operations = 1e12 * *figures.fp32;
  if (is_cpu && figures.int8) device.rates.integer_operations = 1e12 * *figures.int8;
  return device;
}

RigDevice typical_host() {
  RigDevice host = device_of_class(DeviceClass::kCpu, 60);
  host.name = "host";
  host.is_stand_in = true;
  host.memory_bytes = 64 * kGibibyte;
  host.origin = "typical; see --host-bandwidth, --host-memory";
  return host;
}

}  // namespace dyno
