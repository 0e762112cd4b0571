#include "analysis/prediction/device_lookup.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "hardware/gpu.h"
#include "hardware/gpu_ratings.h"

namespace dyno {
namespace {

// A probe reads this share of the rated bandwidth of unified memory.
constexpr double kProbedShareOfUnified = 0.85;
// A probe reads this share of a discrete card's rated bandwidth.
constexpr double kProbedShareOfCard = 0.92;

std::string describe_rated(const GpuMatches& gpus) {
  std::vector<std::string> parts;
  for (const RatedGpu* gpu : gpus) {
    parts.push_back(fmt::format("'{}' at {} GB/s with {} GB", gpu->name, gpu->gigabytes_per_second,
                                fmt::join(gpu->gibibytes, "/")));
  }
  return join(parts, ", ");
}

[[noreturn]] void refuse_as_ambiguous(const std::string& name, const GpuMatches& candidates) {
  throw UsageError("'{}' could be any of {}. Name one of them.", name, describe_rated(candidates));
}

[[noreturn]] void refuse_as_unknown(const std::string& name) {
  if (const GpuMatches others = match_typed_gpus(parse_gpu_name(name).model); !others.empty()) {
    throw UsageError(
        "'{}' is not in the table of devices with that memory or those cores. The table has {}. "
        "Name one and give --memory, or give --bandwidth GBPS and --device-class.",
        name, describe_rated(others));
  }
  if (const GpuMatches longer = gpus_named_in_part(name); !longer.empty()) {
    refuse_as_ambiguous(name, longer);
  }
  std::vector<std::string> names;
  for (const RatedGpu& gpu : rated_gpus()) names.emplace_back(gpu.name);
  const std::optional<std::string> closest = closest_word(name, names);
  throw UsageError(
      "'{}' is not in the table of devices{} --bandwidth GBPS and --device-class.", name,
      closest ? fmt::format("; the nearest is '{}'. If it is another, give", *closest) : ". Give");
}

int64_t usable_bytes(const HardwareDevice& device, double gibibytes) {
  return static_cast<int64_t>(device.usable_share() * gibibytes * kGibibyte);
}

HardwareDevice named_device(const std::string& name) {
  GpuMatches matches = match_typed_gpus(name);
  if (matches.empty()) refuse_as_unknown(name);
  const RatedGpu* rated = usual_gpu(matches, name);
  if (rated == nullptr) refuse_as_ambiguous(name, matches);
  HardwareDevice device = gpu_device(*rated, rated->gigabytes_per_second);
  const std::optional<int64_t> typed = parse_gpu_name(name).gibibytes;
  device.memory_bytes =
      usable_bytes(device, typed ? static_cast<double>(*typed) : rated->gibibytes.back());
  if (!typed && rated->gibibytes.size() > 1) {
    device.origin += fmt::format(", with {} GB of the {} sold", rated->gibibytes.back(),
                                 fmt::join(rated->gibibytes, "/"));
  }
  std::erase(matches, rated);
  if (!matches.empty()) device.origin += "; not " + describe_rated(matches);
  return device;
}

// A maker's class stands for its recent GPUs, which have matrix units.
bool is_in_class(const RatedGpu& gpu, std::string_view device_class) {
  const GpuGeneration& generation = *gpu.generation;
  if (device_class == "strix-halo") return gpu.name == "Strix Halo";
  if (device_class == "dgx-spark") return gpu.name == "DGX Spark";
  if (device_class == "nvidia") return generation.runs_our_cuda;
  if (device_class == "amd") return generation.lineage == "amd-wmma";
  if (device_class == "intel") return generation.lineage == "intel-xmx";
  if (device_class == "apple") return generation.maker == GpuMaker::kApple;
  return generation.name == device_class;
}

// Takes the GPU of the class that is nearest in bandwidth, and of this form if the class has one.
std::optional<HardwareDevice> gpu_of_class(std::string_view device_class,
                                           double gigabytes_per_second, GpuForm form) {
  const auto distance = [&](const RatedGpu& gpu) {
    return std::pair(gpu.form != form,
                     std::abs(std::log(gpu.gigabytes_per_second / gigabytes_per_second)));
  };
  const RatedGpu* nearest = nullptr;
  for (const RatedGpu& gpu : rated_gpus()) {
    if (!is_in_class(gpu, device_class) || gpu.is_throttled) continue;
    if (nearest == nullptr || distance(gpu) < distance(*nearest)) nearest = &gpu;
  }
  if (nearest == nullptr) return std::nullopt;
  HardwareDevice device = gpu_device(*nearest, gigabytes_per_second);
  device.is_guessed = true;
  return device;
}

std::string arithmetic_note(const HardwareDevice& device) {
  return fmt::format("; its arithmetic is guessed from the {}", device.gpu->name);
}

std::string_view class_in_name(std::string_view name) {
  if (gpu_name_has_word(name, {"apple"})) return "apple";
  if (gpu_name_has_word(name, {"gb10", "spark"})) return "dgx-spark";
  if (gpu_name_has_word(name, {"strix", "8060s", "8050s", "395"})) return "strix-halo";
  if (gpu_name_has_word(name, {"amd", "radeon", "instinct"})) return "amd";
  return gpu_name_has_word(name, {"intel", "arc"}) ? "intel" : "nvidia";
}

HardwareDevice probed_cpu(const DeviceFigures& figures, double p50) {
  const double p90 = figures.p90.value_or(p50);
  HardwareDevice device = cpu_device(p90);
  device.median_share = p50 / p90;
  if (figures.fp32) device.vector_operations = device.rates.float_operations = 1e12 * *figures.fp32;
  if (figures.int8) device.rates.integer_operations = 1e12 * *figures.int8;
  if (figures.fp16) device.rates.half_operations = 1e12 * *figures.fp16;
  device.origin = "";
  return device;
}

// The bandwidth is the probe's, since a laptop or a tuned card may differ from its rating.
HardwareDevice probed_gpu(const DeviceFigures& figures, double p50) {
  double share = figures.unified ? kProbedShareOfUnified : kProbedShareOfCard;
  if (figures.basis == Basis::kEstimated) share = 1;
  const double bandwidth = figures.p90.value_or(p50) / share;
  const RatedGpu* rated = find_rated_gpu(figures.name, figures.unified ? 0 : figures.memory_bytes);
  HardwareDevice device =
      rated != nullptr ? gpu_device(*rated, rated->gigabytes_per_second)
                       : gpu_of_class(class_in_name(figures.name), bandwidth,
                                      figures.unified ? GpuForm::kIntegrated : GpuForm::kCard)
                             .value();
  device.rates.bytes = 1e9 * bandwidth;
  device.origin = share < 1 ? fmt::format(", and taken as {:.0f}% of its rating", 100 * share) : "";
  if (rated == nullptr) device.origin += arithmetic_note(device);
  return device;
}

}  // namespace

std::vector<HardwareDevice> named_devices(std::string_view names) {
  const std::string listed = replace_all(names, " + ", ",");
  std::vector<HardwareDevice> devices;
  for (const std::string_view name : split(listed, ',')) {
    for (const std::string& one : expand_gpu_name(name)) devices.push_back(named_device(one));
  }
  return devices;
}

HardwareDevice device_of_class(std::string_view device_class, double gigabytes_per_second) {
  const std::string wanted = replace_all(to_lower(trim(device_class)), "_", "-");
  if (wanted == "cpu") return cpu_device(gigabytes_per_second);
  std::optional<HardwareDevice> device = gpu_of_class(wanted, gigabytes_per_second, GpuForm::kCard);
  if (!device) {
    std::vector<std::string_view> generations;
    for (const GpuGeneration& known : gpu_generations()) generations.push_back(known.name);
    throw UsageError(
        "there is no device class '{}'. Use nvidia, amd, intel, apple, strix_halo, dgx_spark or "
        "cpu, or a generation: {}.",
        device_class, fmt::join(generations, ", "));
  }
  device->name = replace_all(wanted, "-", "_");
  device->origin = "as given" + arithmetic_note(*device);
  return *device;
}

std::optional<HardwareDevice> probed_device(const DeviceFigures& figures) {
  if (!figures.p50) return std::nullopt;
  // mesh-llm's file lists a CPU as a GPU where there is none.
  const bool is_cpu =
      figures.is_cpu() || gpu_name_has_word(figures.name, {"epyc", "xeon", "processor"});
  HardwareDevice device =
      is_cpu ? probed_cpu(figures, *figures.p50) : probed_gpu(figures, *figures.p50);
  device.name = figures.name;
  device.is_unified = figures.unified;
  // Only an Apple GPU's figure is that of the whole machine. Other drivers give what they may use.
  const bool is_apple = !is_cpu && device.gpu->generation->maker == GpuMaker::kApple;
  device.memory_bytes = static_cast<int64_t>((is_apple ? kAppleGpuShare : 1) *
                                             static_cast<double>(figures.memory_bytes));
  device.origin.insert(
      0, figures.basis == Basis::kEstimated ? "the maker's figure" : figures.basis.name());
  return device;
}

void choose_gpu_api(std::string_view name, HardwareDevice& device) {
  std::vector<std::string_view> names;
  for (const GpuApi api : device.gpu->generation->apis()) {
    names.push_back(name_of(api));
    if (!equal_ignoring_case(names.back(), trim(name))) continue;
    device.api = api;
    return;
  }
  throw UsageError("llama.cpp does not run {} on '{}'. Use --gpu-api {}.", device.name, name,
                   fmt::join(names, " or "));
}

}  // namespace dyno
