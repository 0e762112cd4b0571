#pragma once

#include "backends/runtime/runtime_process.h"
#include "base/os/darwin.h"
#include "base/reporter.h"
#include "hardware/gpu.h"
#include "results/device_figures.h"

namespace dyno {

// This runtime only probes, and needs nothing but the GPU's driver.
inline constexpr const char* kShaderRuntime = kIsMacos ? "metal" : "vulkan";

// Probes each GPU that one runtime describes. Throws if it describes none.
std::vector<Result> probe_gpus_with(const Runtime& runtime, Reporter& reporter);

// Sums up what decides which GPUs a runtime would see. A fingerprint is stale once it changes.
std::string gpu_runtime_key(const std::vector<Gpu>& surveyed);

// Starts the runtime to ask for its devices.
protocol::Described describe_runtime(const Runtime& runtime);

// Starts the runtime for one probe, which has 25 s, or 240 s on cuda.
std::vector<Result> run_probe(const Runtime& runtime);

// Gives each GPU's results: measured where the cuda or the llama runtime reaches it, and otherwise
// its rated bandwidth. A probe that fails gives an `error` row.
std::vector<Result> probe_gpus(const std::vector<Gpu>& surveyed, Reporter& reporter);

// Turns another tool's figures into results. "8× NVIDIA A100" becomes eight devices.
std::vector<Result> imported_results(const std::vector<DeviceFigures>& devices, const Path& source);

}  // namespace dyno
