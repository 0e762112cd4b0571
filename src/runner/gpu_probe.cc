#include "runner/gpu_probe.h"

#include <algorithm>
#include <cmath>

#include "backends/llama_runtime.h"
#include "base/environment.h"
#include "base/progress.h"
#include "base/text.h"
#include "hardware/survey.h"
#include "runner/standing.h"

namespace dyno {
namespace {

constexpr double kProbeSeconds = 25;

struct ReachableGpu {
  Gpu gpu;
  std::string runtime_device{};  // Empty if no runtime reaches it.
};

bool is_same_gpu(const Gpu& gpu, const protocol::GpuInfo& seen) {
  if (!gpu.bus.empty() && !seen.bus.empty()) return equal_ignoring_case(gpu.bus, seen.bus);
  return seen.description.find(gpu.name) != std::string::npos;
}

// The survey's GPUs in its order, then those that only the runtime knows.
std::vector<ReachableGpu> merge_gpus(const std::vector<Gpu>& surveyed,
                                     const std::vector<protocol::GpuInfo>& seen) {
  std::vector<ReachableGpu> all;
  all.reserve(surveyed.size() + seen.size());
  for (const Gpu& gpu : surveyed) all.push_back({gpu});
  for (const protocol::GpuInfo& info : seen) {
    auto match = std::find_if(all.begin(), all.end(), [&](const ReachableGpu& other) {
      // One card may be offered twice, by CUDA and by Vulkan; only its address shows that.
      return is_same_gpu(other.gpu, info) && (other.runtime_device.empty() || !info.bus.empty());
    });
    if (match == all.end()) {
      match = all.insert(
          match, ReachableGpu{Gpu{info.description, info.memory_bytes, info.unified, info.bus}});
    }
    if (match->runtime_device.empty()) match->runtime_device = info.name;
    if (match->gpu.memory_bytes == 0) match->gpu.memory_bytes = info.memory_bytes;
  }
  return all;
}

Result rated_result(const Gpu& gpu, const std::string& why_unmeasured) {
  Result result{.test = "bandwidth",
                .basis = "estimated",
                .unit = "GB/s",
                .value = rated_gigabytes_per_second(gpu.name)};
  const std::string next_step = "No runtime can probe it: " + why_unmeasured;
  if (result.value) {
    result.warnings = {
        {"rated-bandwidth",
         "an estimated bandwidth is the maker's figure, which no program reaches. " + next_step}};
  } else {
    result.status = Status::kUnavailable;
    result.reason = "its rated bandwidth is not known. " + next_step;
  }
  return result;
}

void label_as_gpu(std::vector<Result> own, const Gpu& gpu, size_t index, std::vector<Result>& all) {
  for (Result& result : own) {
    result.kind = "probe";
    if (result.backend.empty()) result.backend = "survey";
    result.label = fmt::format("gpu{}", index);
    result.device = gpu.name;
    result.settings.insert({{"memory_bytes", gpu.memory_bytes},
                            {"unified", gpu.unified},
                            {"measured", utc_timestamp()}});
    all.push_back(std::move(result));
  }
}

Result failed_probe(const Standing& standing) {
  return {
      .backend = "llama",
      .test = "bandwidth",
      .status = standing.status,
      .reason =
          "its probe failed: " + standing.reason +
          (standing.status == Status::kTimeout
               ? "\nA driver compiles its shaders on first use; try 'llm-dyno probe --force' again."
               : ""),
      .unit = "GB/s"};
}

}  // namespace

std::string gpu_runtime_key() {
  try {
    const Runtime runtime = choose_llama_runtime("", "");
    std::string key = runtime.library_folder.string();
    for (const char* name :
         {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES"}) {
      key += ";" + environment_variable(name);
    }
    return key;
  } catch (const Error&) {
    return "";
  }
}

std::vector<Result> run_probe(const Runtime& runtime) {
  const Deadline deadline(kProbeSeconds);
  RuntimeProcess process(runtime, deadline);
  auto probed = process.ask<protocol::Probed>(protocol::Probe{free_memory_bytes() / 2}, deadline);
  const auto is_sound = [](const Result& result) {
    return !result.samples.empty() && result.value > 0 &&
           std::all_of(result.samples.begin(), result.samples.end(),
                       [](double sample) { return sample > 0; });
  };
  if (probed.results.empty() ||
      !std::all_of(probed.results.begin(), probed.results.end(), is_sound)) {
    throw Error("{}", process.explain("gave an answer that lacks a measurement"));
  }
  process.finish(deadline);
  return std::move(probed.results);
}

std::vector<Result> probe_gpus(std::vector<Gpu> surveyed) {
  Runtime runtime{{}};
  std::vector<protocol::GpuInfo> seen;
  Standing listing;
  listing.attempt([&] {
    runtime = choose_llama_runtime("", "");
    const Deadline deadline(kProbeSeconds);
    seen = RuntimeProcess(runtime, deadline)
               .ask<protocol::Described>(protocol::Describe{}, deadline)
               .gpus;
  });
  const bool is_broken = listing.status == Status::kError || listing.status == Status::kTimeout;
  // A broken runtime must show, even where the survey knows of no GPU.
  if (is_broken && surveyed.empty()) surveyed.push_back({"any GPU"});
  std::vector<Result> results;
  size_t index = 0;
  for (const auto& [gpu, device] : merge_gpus(surveyed, seen)) {
    std::vector<Result> own{rated_result(
        gpu, listing.is_running() ? "build llama.cpp with a backend for it." : listing.reason)};
    if (is_broken) own = {failed_probe(listing)};
    if (!device.empty()) {
      show_progress(fmt::format("Probing {}...", gpu.name));
      runtime.device = device;
      Standing probing;
      probing.attempt([&] { own = run_probe(runtime); });
      if (!probing.is_running()) own = {failed_probe(probing)};
    }
    label_as_gpu(own, gpu, index++, results);
  }
  return results;
}

std::vector<Result> imported_results(const std::vector<DeviceFigures>& devices,
                                     const Path& source) {
  std::vector<Result> results;
  size_t index = 0;
  for (const DeviceFigures& device : devices) {
    std::vector<Result> own;
    const auto add = [&](const char* test, const char* unit, const std::optional<double>& value) {
      if (!value) return;
      own.push_back({.backend = "mesh-llm",
                     .test = test,
                     .settings = {{"measured", device.measured}},
                     .basis = "imported",
                     .unit = unit,
                     .value = value,
                     .source = source.string()});
    };
    add("bandwidth", "GB/s", device.p50);
    own.at(0).metrics["p90"] = device.p90.value();
    add("fp32", "TOPS", device.fp32);
    add("fp16", "TOPS", device.fp16);
    for (const std::string& name : expand_gpu_name(device.name)) {
      label_as_gpu(own, {name, device.memory_bytes, device.unified}, index++, results);
    }
  }
  return results;
}

}  // namespace dyno
