#include "commands/probe/gpu_probe.h"

#include <algorithm>
#include <cmath>

#include "backends/runtime/llama_runtime.h"
#include "backends/runtime/runtime_catalog.h"
#include "base/os/environment.h"
#include "base/os/system.h"
#include "base/reporter.h"
#include "base/text.h"
#include "hardware/survey.h"
#include "measure/step_status.h"
#include "results/device_figures.h"

namespace dyno {
namespace {

constexpr double kProbeSeconds = 25;
// The driver may first have to translate every kernel for a newer GPU, and keeps none if it is cut
// off.
constexpr double kCudaProbeSeconds = 240;

// The GPUs that one runtime sees.
struct GpuListing : StepStatus {
  GpuListing(std::string own_kind, const std::function<Runtime()>& find)
      : kind(std::move(own_kind)) {
    attempt([&] {
      runtime = find();
      gpus = describe_runtime(runtime).gpus;
    });
  }

  bool is_broken() const { return status == Status::kError || status == Status::kTimeout; }

  std::string kind;
  Runtime runtime{{}};
  std::vector<protocol::GpuInfo> gpus;
};

struct ReachableGpu {
  Gpu gpu;
  std::map<std::string, std::string>
      names{};  // Each runtime that reaches it has its own name for it.
};

bool is_same_gpu(const Gpu& gpu, const protocol::GpuInfo& seen) {
  if (!gpu.bus.empty() && !seen.bus.empty()) return equal_ignoring_case(gpu.bus, seen.bus);
  // A Mac has one GPU, to whose name only we add the count of cores.
  if (gpu.name.starts_with("Apple") && seen.description.starts_with("Apple")) return true;
  // A driver may add its own name in brackets, but a further word, such as Ti, is another card.
  const size_t start = seen.description.find(gpu.name);
  if (start == std::string::npos) return false;
  const std::string rest = seen.description.substr(start + gpu.name.size());
  return rest.empty() || rest == ")" || rest.starts_with(" (") || rest.starts_with(" Graphics");
}

// GPUs that only this runtime knows are added at the end.
void merge_gpus(const GpuListing& listing, std::vector<ReachableGpu>& all) {
  for (const protocol::GpuInfo& info : listing.gpus) {
    auto match = std::find_if(all.begin(), all.end(), [&](const ReachableGpu& other) {
      // One card may be offered twice, by CUDA and by Vulkan; only its address shows that.
      return is_same_gpu(other.gpu, info) &&
             (!other.names.contains(listing.kind) || !info.bus.empty());
    });
    if (match == all.end()) {
      match = all.insert(
          match, ReachableGpu{Gpu{info.description, info.memory_bytes, info.unified, info.bus}});
    }
    match->names.emplace(listing.kind, info.name);
    if (match->gpu.memory_bytes == 0) match->gpu.memory_bytes = info.memory_bytes;
    // pci.ids may not know the card, or may give several under one name.
    const auto is_known = [&](const std::string& name) {
      return find_rated_gpu(name, match->gpu.memory_bytes) != nullptr;
    };
    if (listing.kind == kShaderRuntime && !is_known(match->gpu.name) &&
        (is_known(info.description) || gpu_name_has_word(match->gpu.name, {"gpu"}))) {
      match->gpu.name = info.description;
    }
  }
}

Result rated_result(const Gpu& gpu, const std::string& why_unmeasured) {
  Result result{.test = FixedTest::kBandwidth,
                .basis = Basis::kEstimated,
                .unit = Unit::kGigabytesPerSecond,
                .value = rated_gigabytes_per_second(gpu.name, gpu.memory_bytes)};
  const std::string next_step = "No runtime can probe it: " + why_unmeasured;
  if (result.value) {
    result.warnings = {
        {WarningCode::kRatedBandwidth,
         "an estimated bandwidth is the maker's figure, which no program reaches. " + next_step}};
  } else {
    result.status = Status::kUnavailable;
    result.reason = "its rated bandwidth is not known. " + next_step;
  }
  return result;
}

void label_as_gpu(std::vector<Result> own, const Gpu& gpu, size_t index, std::vector<Result>& all) {
  for (Result& result : own) {
    result.kind = ResultKind::kProbe;
    if (result.backend.empty()) result.backend = "survey";
    result.label = probe_label::of_gpu(index);
    result.device = gpu.name;
    result.settings.set(setting_key::kMemoryBytes, gpu.memory_bytes);
    result.settings.set(setting_key::kUnified, gpu.unified);
    if (!result.settings.has(setting_key::kMeasured)) {
      result.settings.set(setting_key::kMeasured, utc_timestamp());
    }
    all.push_back(std::move(result));
  }
}

Result failed_probe(const std::string& kind, const StepStatus& outcome) {
  return {
      .backend = kind,
      .test = FixedTest::kBandwidth,
      .status = outcome.status,
      .reason =
          "its probe failed: " + outcome.reason +
          (outcome.status == Status::kTimeout
               ? "\nA driver compiles its shaders on first use; try 'llm-dyno probe --force' again."
               : ""),
      .unit = Unit::kGigabytesPerSecond};
}

std::vector<Result> probe_with(const GpuListing& listing, const ReachableGpu& reachable,
                               Reporter& reporter) {
  reporter.progress(fmt::format("Probing {}...", reachable.gpu.name));
  Runtime runtime = listing.runtime;
  runtime.device = reachable.names.at(listing.kind);
  std::vector<Result> results;
  StepStatus probing;
  probing.attempt([&] { results = run_probe(runtime); });
  if (!probing.is_running()) return {failed_probe(listing.kind, probing)};
  for (const auto& [kind, name] : reachable.names) {
    // No model runs on the runtime that only probes, so nothing looks the GPU up by that name.
    if (name != runtime.device && kind != kShaderRuntime) {
      results.front().settings.set(setting_key::kOtherRuntimeDevice, name);
    }
  }
  return results;
}

// Our own loops come nearer to the hardware's limits than ggml's matmuls do.
std::vector<Result> probe_one(const ReachableGpu& reachable, const GpuListing& cuda,
                              const GpuListing& shaders, const GpuListing& llama,
                              Reporter& reporter) {
  if (reachable.names.contains(cuda.kind)) return probe_with(cuda, reachable, reporter);
  std::string why =
      shaders.is_running()
          ? fmt::format("{} does not list it. Install its driver for that.", shaders.kind)
          : shaders.reason;
  if (reachable.names.contains(shaders.kind)) {
    std::vector<Result> results = probe_with(shaders, reachable, reporter);
    if (!results.front().is_failure()) return results;
    why = fmt::format("on {}, {}", shaders.kind, results.front().reason);
    reporter.warning(fmt::format("{}: {}", reachable.gpu.name, why));
  }
  if (reachable.names.contains(llama.kind)) return probe_with(llama, reachable, reporter);
  const bool is_nvidia = reachable.gpu.name.starts_with("NVIDIA");
  if (is_nvidia && cuda.is_broken()) return {failed_probe(cuda.kind, cuda)};
  if (llama.is_broken()) return {failed_probe(llama.kind, llama)};
  return {
      rated_result(reachable.gpu, is_nvidia && !cuda.is_running() ? cuda.reason + " " + why : why)};
}

std::string llama_runtime_key() {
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

}  // namespace

std::string gpu_runtime_key(const std::vector<Gpu>& surveyed) {
  std::string key = llama_runtime_key();
  // The peaks of an Arm CPU hold only for the instructions that they were measured with.
  if (architecture_name() == "aarch64") key += ";smmla;fp16";
  const std::vector<CatalogEntry> runtimes = list_runtimes();
  const auto has = [&](std::string_view kind) {
    return !surveyed.empty() &&
           std::any_of(runtimes.begin(), runtimes.end(), [&](const CatalogEntry& entry) {
             return entry.manifest.backend == kind && entry.problem.empty();
           });
  };
  // The cuda runtime's peaks hold only for the kinds of work that they were measured with.
  if (has("cuda")) key += ";cuda;signs;int8;" + environment_variable("CUDA_VISIBLE_DEVICES");
  if (has(kShaderRuntime)) key += fmt::format(";{}", kShaderRuntime);
  return key;
}

protocol::Described describe_runtime(const Runtime& runtime) {
  const Deadline deadline(kProbeSeconds);
  return RuntimeProcess(runtime, deadline).ask<protocol::Described>(protocol::Describe{}, deadline);
}

std::vector<Result> run_probe(const Runtime& runtime) {
  const Deadline deadline(runtime.manifest.backend == "cuda" ? kCudaProbeSeconds : kProbeSeconds);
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

std::vector<Result> probe_gpus(const std::vector<Gpu>& surveyed, Reporter& reporter) {
  const GpuListing cuda("cuda", [] { return choose_runtime("cuda"); });
  const GpuListing shaders(kShaderRuntime, [] { return choose_runtime(kShaderRuntime); });
  const GpuListing llama("llama", [] { return choose_llama_runtime("", ""); });
  std::vector<ReachableGpu> all;
  all.reserve(surveyed.size());
  for (const Gpu& gpu : surveyed) all.push_back({gpu});
  merge_gpus(cuda, all);
  merge_gpus(shaders, all);
  merge_gpus(llama, all);
  // A broken llama runtime must show, even where the survey knows of no GPU.
  if (llama.is_broken() && all.empty()) all.push_back({{"any GPU"}});
  std::vector<Result> results;
  for (size_t index = 0; index < all.size(); ++index) {
    label_as_gpu(probe_one(all[index], cuda, shaders, llama, reporter), all[index].gpu, index,
                 results);
  }
  return results;
}

std::vector<Result> probe_gpus_with(const Runtime& runtime, Reporter& reporter) {
  const GpuListing listing(runtime.manifest.backend, [&] { return runtime; });
  if (listing.is_broken()) throw Error("{}", listing.reason);
  if (!listing.is_running()) throw Unavailable("{}", listing.reason);
  std::vector<ReachableGpu> all;
  merge_gpus(listing, all);
  std::vector<Result> results;
  for (size_t index = 0; index < all.size(); ++index) {
    label_as_gpu(probe_with(listing, all[index], reporter), all[index].gpu, index, results);
  }
  reporter.clear_progress();
  return results;
}

std::vector<Result> imported_results(const std::vector<DeviceFigures>& devices,
                                     const Path& source) {
  std::vector<Result> results;
  size_t index = 0;
  for (const DeviceFigures& device : devices) {
    std::vector<Result> own;
    const auto add = [&](FixedTest test, Unit unit, const std::optional<double>& value) {
      if (!value) return;
      own.push_back({.backend = "mesh-llm",
                     .test = test,
                     .settings = {{setting_key::kMeasured.name, device.measured}},
                     .basis = Basis::kImported,
                     .unit = unit,
                     .value = value,
                     .source = source.string()});
    };
    add(FixedTest::kBandwidth, Unit::kGigabytesPerSecond, device.p50);
    own.at(0).metrics.set(metric_key::kP90, device.p90.value());
    add(FixedTest::kFp32, Unit::kTeraOpsPerSecond, device.fp32);
    add(FixedTest::kFp16, Unit::kTeraOpsPerSecond, device.fp16);
    for (const std::string& name : expand_gpu_name(device.name)) {
      label_as_gpu(own, {name, device.memory_bytes, device.unified}, index++, results);
    }
  }
  return results;
}

}  // namespace dyno
