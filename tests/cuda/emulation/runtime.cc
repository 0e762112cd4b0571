// Emulates as much of the CUDA runtime as the engine calls, with the limits of the smallest
// supported GPU.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <new>
#include <optional>

#include "cuda/emulation/blocks.h"
#include "cuda/emulation/machine.h"

struct CUgraph_st {
  std::vector<std::function<void()>> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  std::optional<CUgraph_st> capture;
  bool ends_in_our_kernel = false;
};

struct CUevent_st {
  bool is_recorded = false;
};

namespace dyno::cuda::emulation {
namespace {

constexpr std::align_val_t kAlignment{256};
constexpr int kUnaskedSharedBytes = 48 * 1024;
constexpr int kMaxSharedBytes = 99 * 1024;

std::map<const char*, size_t> allocations;
std::map<const char*, size_t> pinned_allocations;
int64_t allocated_bytes = 0;
std::map<const void*, int> asked_shared_bytes;

bool lies_in(const std::map<const char*, size_t>& ranges, const void* address, size_t bytes) {
  const auto* first = static_cast<const char*>(address);
  const auto next = ranges.upper_bound(first);
  return next != ranges.begin() &&
         first + bytes <= std::prev(next)->first + std::prev(next)->second;
}

cudaError_t unless_capturing(cudaStream_t stream) {
  stream->ends_in_our_kernel = false;
  return stream->capture ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

}  // namespace

Machine machine;

void submit(cudaStream_t stream, std::function<void()> work, bool is_our_kernel) {
  stream->ends_in_our_kernel = is_our_kernel;
  if (stream->capture) return stream->capture->nodes.push_back(std::move(work));
  ++machine.direct_launches;
  work();
}

void require_on_gpu(const void* address, size_t bytes) {
  if (!lies_in(allocations, address, bytes)) {
    break_rule("an address on the GPU must lie inside an allocation");
  }
}

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorLaunchFailure ? "cudaErrorLaunchFailure" : "another error";
}

const char* cudaGetErrorString(cudaError_t /*error*/) {
  return "the emulation refused";
}

cudaError_t cudaGetLastError() {
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine.driver_version;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (machine.driver_version < CUDART_VERSION) return cudaErrorInsufficientDriver;
  *count = static_cast<int>(machine.capabilities.size());
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

// The GPU is so small that tiny shapes fill it and overflow its L2.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  std::snprintf(properties->name, sizeof properties->name, "Emulated GPU %d", device);
  properties->major = machine.capabilities.at(device) / 10;
  properties->minor = machine.capabilities.at(device) % 10;
  properties->pciBusID = 10 + device;
  properties->multiProcessorCount = 4;
  properties->totalGlobalMem = machine.memory_bytes;
  properties->l2CacheSize = 8 * 1024;
  properties->integrated = machine.is_unified ? 1 : 0;
  properties->memoryBusWidth = 5120;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  *value = 2'500'000;
  return attribute == cudaDevAttrMemoryClockRate ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaSetDevice(int device) {
  machine.selected_gpu = device;
  return cudaSuccess;
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  machine.device_flags = flags;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  *free_bytes = machine.memory_bytes - machine.page_cache_bytes - allocated_bytes;
  *total_bytes = machine.memory_bytes;
  return cudaSuccess;
}

// Memory starts out as NaN, so that reading uninitialized data shows.
cudaError_t cudaMalloc(void** address, size_t bytes) {
  if (allocated_bytes + static_cast<int64_t>(bytes) > machine.memory_bytes) {
    return cudaErrorMemoryAllocation;
  }
  *address = std::memset(::operator new(bytes, kAlignment), 0xff, std::min<size_t>(bytes, 1 << 22));
  allocations[static_cast<const char*>(*address)] = bytes;
  allocated_bytes += static_cast<int64_t>(bytes);
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  allocated_bytes -=
      static_cast<int64_t>(allocations.extract(static_cast<const char*>(address)).mapped());
  ::operator delete(address, kAlignment);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** address, size_t bytes) {
  *address = ::operator new(bytes, kAlignment);
  pinned_allocations[static_cast<const char*>(*address)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* address) {
  pinned_allocations.erase(static_cast<const char*>(address));
  ::operator delete(address, kAlignment);
  return cudaSuccess;
}

// Only a copy of pinned memory can be part of a graph, where it reads what is there at each launch.
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  require_on_gpu(kind == cudaMemcpyHostToDevice ? target : source, bytes);
  if (lies_in(pinned_allocations, kind == cudaMemcpyHostToDevice ? source : target, bytes)) {
    submit(stream, [=] { std::memcpy(target, source, bytes); });
    return cudaSuccess;
  }
  ++machine.pageable_copies;
  std::memcpy(target, source, bytes);
  return unless_capturing(stream);
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  require_on_gpu(address, bytes);
  std::memset(address, value, bytes);
  return unless_capturing(stream);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return unless_capturing(stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*entry*/) {
  attributes->ptxVersion = 0;
  for (const int compiled : machine.compiled_capabilities) {
    if (compiled <= machine.capabilities.at(machine.selected_gpu)) {
      attributes->ptxVersion = compiled;
    }
  }
  return attributes->ptxVersion > 0 ? cudaSuccess : cudaErrorNoKernelImageForDevice;
}

cudaError_t cudaFuncSetAttribute(const void* entry, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value > kMaxSharedBytes) {
    return cudaErrorInvalidValue;
  }
  asked_shared_bytes[entry] = value;
  return cudaSuccess;
}

// The emulation does not know registers, so it goes by the kernel's launch bounds.
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* entry,
                                                          int /*threads*/, size_t shared_bytes) {
  const int asked = std::max(kUnaskedSharedBytes, asked_shared_bytes[entry]);
  const int bytes = static_cast<int>(shared_bytes);
  *blocks = bytes > asked ? 0
                          : std::min(static_cast<const EmulatedKernel*>(entry)->resident_blocks,
                                     (kMaxSharedBytes + 1024) / (bytes + 1024));
  return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* entry,
                                void** arguments) {
  if (machine.launches_before_failure-- == 0) return cudaErrorLaunchFailure;
  const auto& kernel = *static_cast<const EmulatedKernel*>(entry);
  const Index grid{static_cast<int>(launch->gridDim.x), static_cast<int>(launch->gridDim.y),
                   static_cast<int>(launch->gridDim.z)};
  const int threads = static_cast<int>(launch->blockDim.x);
  const int shared_bytes = static_cast<int>(launch->dynamicSmemBytes);
  if (std::min({grid.x, grid.y, grid.z}) < 1 || threads > kernel.max_threads ||
      shared_bytes > std::max(kUnaskedSharedBytes, asked_shared_bytes[entry])) {
    return cudaErrorInvalidConfiguration;
  }
  if (launch->numAttrs > 0) {
    if (machine.capabilities.at(machine.selected_gpu) < 90 || !launch->stream->ends_in_our_kernel) {
      break_rule("a launch overlaps only one of our kernels, from compute capability 9.0 on");
    }
    ++machine.overlapping_launches;
  }
  const auto* first = static_cast<const char*>(arguments[0]);
  submit(
      launch->stream,
      [=, &kernel, copy = std::vector(first, first + kernel.argument_bytes)] {
        machine.launches.push_back({entry, grid});
        if (machine.runs_kernels) run_grid(kernel, copy.data(), grid, threads, shared_bytes);
      },
      /*is_our_kernel=*/true);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const cudaError_t status = unless_capturing(stream);
  stream->capture.emplace();
  return status;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = new CUgraph_st(stream->capture.value());
  stream->capture.reset();
  return unless_capturing(stream);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  ++machine.graphs_made;
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t /*executable*/, cudaStream_t stream) {
  if (!machine.has_room_for_graphs) return cudaErrorMemoryAllocation;
  return unless_capturing(stream);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  ++machine.graph_launches;
  for (const auto& node : executable->nodes) node();
  return unless_capturing(stream);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

// In a capture, only an external event becomes a node.
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  if (stream->capture && flags != cudaEventRecordExternal) return cudaSuccess;
  submit(stream, [event] { event->is_recorded = true; });
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t before, cudaEvent_t after) {
  *milliseconds = 1000;
  return before->is_recorded && after->is_recorded ? cudaSuccess : cudaErrorInvalidResourceHandle;
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace dyno::cuda::emulation
