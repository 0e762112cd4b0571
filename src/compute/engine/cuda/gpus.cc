#include "compute/engine/cuda/gpus.h"

#include <cublasLt.h>

#include <algorithm>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"
#include "base/units.h"
#include "hardware/gpu.h"

namespace dyno::cuda {
namespace {

constexpr int kOldestCapability = 80;

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

int count_gpus() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "ask for the driver's version");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (driver == 0 || status == cudaErrorStubLibrary) {
    throw Unavailable("there is no NVIDIA driver. Install one, or use --backend cpu.");
  }
  if (status == cudaErrorInsufficientDriver) {
    throw Unavailable("the NVIDIA driver is for CUDA {}, and this build needs {}. Update it.",
                      version_text(driver), version_text(CUDART_VERSION));
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    throw Unavailable("the NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.");
  }
  check(status, "start");
  return count;
}

// GPU memory transfers data twice in each cycle. Unified memory reports its clock differently, so
// its bandwidth comes from the table of devices.
double rated_bandwidth(const GpuFacts& gpu, int bus_bits) {
  int kilohertz = 0;
  check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, gpu.ordinal),
        "ask for the memory's clock");
  if (gpu.unified || kilohertz == 0) return rated_gigabytes_per_second(gpu.name).value_or(0);
  return 2e-6 * kilohertz * bus_bits / 8;
}

GpuFacts facts_of(int ordinal) {
  cudaDeviceProp own{};
  check(cudaGetDeviceProperties(&own, ordinal), "describe a GPU");
  GpuFacts gpu{
      .ordinal = ordinal,
      .name = own.name,
      .bus = fmt::format("{:04x}:{:02x}:{:02x}.0", own.pciDomainID, own.pciBusID, own.pciDeviceID),
      .capability = 10 * own.major + own.minor,
      .multiprocessors = own.multiProcessorCount,
      .memory_bytes = static_cast<int64_t>(own.totalGlobalMem),
      .l2_bytes = own.l2CacheSize,
      .unified = own.integrated != 0};
  const std::string serial = environment_variable("LLM_DYNO_CUDA_SERIAL");
  gpu.is_serial = !serial.empty() && serial != "0";
  gpu.rated_gigabytes_per_second = rated_bandwidth(gpu, own.memoryBusWidth);
  return gpu;
}

}  // namespace

void fail_for_memory(const char* purpose) {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  // If there was not even room for a CUDA context, this query fails too.
  const std::string figures =
      cudaMemGetInfo(&free_bytes, &total_bytes) != cudaSuccess
          ? ""
          : fmt::format(": {} is in use, and {} is free",
                        format_bytes(static_cast<int64_t>(total_bytes - free_bytes)),
                        format_bytes(static_cast<int64_t>(free_bytes)));
  throw Error(
      "the GPU has too little memory to {}{}. Use a smaller model or depth, or stop what else runs "
      "there.",
      purpose, figures);
}

void check(cudaError_t status, const char* purpose) {
  if (status == cudaSuccess) return;
  if (status == cudaErrorMemoryAllocation) fail_for_memory(purpose);
  throw Error("CUDA could not {}: {} ({}). Check the GPU with nvidia-smi.", purpose,
              cudaGetErrorString(status), cudaGetErrorName(status));
}

std::vector<GpuFacts> list_gpus() {
  std::vector<GpuFacts> gpus(static_cast<size_t>(count_gpus()));
  for (int ordinal = 0; ordinal < std::ssize(gpus); ++ordinal) gpus[ordinal] = facts_of(ordinal);
  const GpuFacts first = gpus.front();
  std::erase_if(gpus, [](const GpuFacts& gpu) { return gpu.capability < kOldestCapability; });
  if (!gpus.empty()) return gpus;
  throw Unavailable(
      "{} has compute capability {:.1f}, and our kernels need 8.0. Use --backend llama.",
      first.name, first.capability / 10.0);
}

GpuFacts select_gpu(const std::string& name) {
  std::vector<std::string> offers;
  for (const GpuFacts& gpu : list_gpus()) {
    if (name.empty() || name == "first" || name == std::to_string(gpu.ordinal) ||
        equal_ignoring_case(name, gpu.runtime_name())) {
      check(cudaSetDevice(gpu.ordinal), "open the GPU");
      // Left to itself, CUDA lets the host of a DGX Spark sleep, and it wakes late for each token.
      if (gpu.unified) check(cudaSetDeviceFlags(cudaDeviceScheduleSpin), "make the host spin");
      return gpu;
    }
    offers.push_back(fmt::format("cuda:{} ({})", gpu.ordinal, gpu.name));
  }
  throw Unavailable("there is no GPU '{}' of compute capability 8.0 or more. Use {}.", name,
                    join(offers, " or "));
}

std::string describe_software(const GpuFacts& gpu) {
  int runtime = 0;
  check(cudaRuntimeGetVersion(&runtime), "ask for its version");
  const size_t blas = cublasLtGetVersion();
  return fmt::format("CUDA {}, cuBLASLt {}.{}.{}{}", version_text(runtime), blas / 10000,
                     blas / 100 % 100, blas % 100, gpu.is_serial ? ", serial" : "");
}

}  // namespace dyno::cuda
