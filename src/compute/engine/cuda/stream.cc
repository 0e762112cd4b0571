#include "compute/engine/cuda/stream.h"

#include "base/error.h"
#include "base/units.h"

namespace dyno::cuda {
namespace {

// This many compiled graphs are kept.
constexpr size_t kMaxGraphs = 16;
// A kernel must opt in to more shared memory than this.
constexpr int kDefaultSharedBytes = 48 * kKibibyte;
// Programmatic dependent launch, which overlaps kernels, needs this compute capability.
constexpr int kFirstOverlappingCapability = 90;
// In a graph it also needs a driver for this version of CUDA.
constexpr int kFirstOverlappingDriver = 12030;
constexpr int kLargestGridSide = 65535;  // This limits the y and z dimensions of a grid.

Owned<cudaEvent_t, cudaEventDestroy> make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "make an event");
  return Owned<cudaEvent_t, cudaEventDestroy>(event);
}

// Returns the compute capability that our kernels were compiled for, which may be below the GPU's.
// Kernels compiled for less than 9.0 do not wait for their predecessor, so they must not overlap.
int compiled_capability(const GpuFacts& gpu) {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, row_kernel().entry);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction ||
      status == cudaErrorUnsupportedPtxVersion) {
    throw Unavailable(
        "this build has no kernels that {} can run. Build it with -DDYNO_CUDA_ARCHITECTURES={}.",
        gpu.name, gpu.capability);
  }
  check(status, "load our kernels");
  return attributes.ptxVersion;
}

bool can_overlap(const GpuFacts& gpu) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "ask for the driver's version");
  return compiled_capability(gpu) >= kFirstOverlappingCapability &&
         driver >= kFirstOverlappingDriver;
}

void allow_shared_bytes(const void* entry, int bytes) {
  if (bytes <= kDefaultSharedBytes) return;
  check(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "give a kernel its shared memory");
}

}  // namespace

Stream::Stream(const GpuFacts& gpu, Memory& memory)
    : memory_(memory), is_serial_(gpu.is_serial), overlaps_(can_overlap(gpu) && !is_serial_) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  stream_.reset(stream);
}

Stream::~Stream() {
  // Errors are ignored here, because whoever needed the work has already seen them.
  cudaStreamSynchronize(stream_.get());
}

Blas& Stream::blas() {
  if (!blas_) blas_.emplace(memory_);
  return *blas_;
}

int Stream::resident_blocks(const void* entry, int threads, int shared_bytes) {
  int& blocks = resident_blocks_[{entry, shared_bytes}];
  if (blocks > 0) return blocks;
  allow_shared_bytes(entry, shared_bytes);
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, entry, threads,
                                                      static_cast<size_t>(shared_bytes)),
        "find a kernel's occupancy");
  // A kernel that does not fit at all fails with its reason when it is launched.
  return blocks = std::max(blocks, 1);
}

void Stream::start(const Command& command, bool follows_our_kernel) {
  const auto [x, y, z] = command.grid;
  if (std::max(y, z) > kLargestGridSide) {
    throw Unavailable("this needs {} blocks where CUDA allows {}. Use fewer tokens at once.",
                      std::max(y, z), kLargestGridSide);
  }
  allow_shared_bytes(command.entry, command.shared_bytes);
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t launch{.gridDim = dim3(x, y, z),
                                  .blockDim = dim3(command.threads),
                                  .dynamicSmemBytes = static_cast<size_t>(command.shared_bytes),
                                  .stream = stream_.get(),
                                  .attrs = &overlap,
                                  .numAttrs = follows_our_kernel && overlaps_ ? 1U : 0U};
  // CUDA only reads the arguments.
  void* arguments = const_cast<void*>(
      std::visit([](const auto& own) -> const void* { return &own; }, command.arguments));
  check(cudaLaunchKernelExC(&launch, command.entry, &arguments), "start a kernel");
}

void Stream::issue(const Commands& commands) {
  bool follows_our_kernel = false;
  for (const Command& command : commands) {
    if (const auto* matmul = std::get_if<BlasMatmul>(&command.arguments)) {
      blas().run(*matmul, stream_.get());
    } else if (const auto* transfer = std::get_if<Transfer>(&command.arguments)) {
      copy(*transfer);
    } else if (const auto* recording = std::get_if<Recording>(&command.arguments)) {
      issue(**recording);
    } else {
      start(command, follows_our_kernel);
    }
    follows_our_kernel = command.entry != nullptr;
  }
}

Stream::Graph Stream::capture(const std::function<void()>& issue_all) {
  // The capture is relaxed, because cuBLASLt may load its kernels during it.
  check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeRelaxed), "begin a graph");
  std::exception_ptr failure;
  try {
    issue_all();
  } catch (const Error&) {
    // The capture must be ended first, or the stream stays unusable.
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t ending = cudaStreamEndCapture(stream_.get(), &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(captured);
  if (failure) std::rethrow_exception(failure);
  check(ending, "end a graph");
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, captured, 0), "compile a graph");
  Graph graph(executable);
  check(cudaGraphUpload(executable, stream_.get()), "upload a graph");
  return graph;
}

void Stream::issue_as_graph(Commands commands) {
  auto known = std::find_if(graphs_.begin(), graphs_.end(),
                            [&](const auto& entry) { return entry.first == commands; });
  if (known == graphs_.end()) {
    if (graphs_.size() == kMaxGraphs) graphs_.pop_back();
    Graph graph = capture([&] { issue(commands); });
    known = graphs_.emplace(graphs_.begin(), std::move(commands), std::move(graph));
  }
  check(cudaGraphLaunch(known->second.get(), stream_.get()), "start a graph");
}

void Stream::wait() {
  check(cudaStreamSynchronize(stream_.get()), "finish its work");
}

void Stream::copy(const Transfer& transfer) {
  check(cudaMemcpyAsync(transfer.target, transfer.source, static_cast<size_t>(transfer.bytes),
                        transfer.kind, stream_.get()),
        transfer.kind == cudaMemcpyHostToDevice ? "upload data" : "download data");
}

void Stream::clear(void* device, int64_t bytes) {
  check(cudaMemsetAsync(device, 0, static_cast<size_t>(bytes), stream_.get()), "clear memory");
}

// The events are inside the graph, so that the time to submit it is not between them.
double Stream::seconds_of(const Commands& commands) {
  const auto before = make_event();
  const auto after = make_event();
  const auto record = [&](cudaEvent_t event) {
    check(cudaEventRecordWithFlags(event, stream_.get(),
                                   is_serial_ ? cudaEventRecordDefault : cudaEventRecordExternal),
          "record an event");
  };
  const auto issue_all = [&] {
    record(before.get());
    issue(commands);
    record(after.get());
  };
  const Graph graph = is_serial_ ? nullptr : capture(issue_all);
  if (is_serial_) {
    issue_all();
  } else {
    check(cudaGraphLaunch(graph.get(), stream_.get()), "start a graph");
  }
  wait();
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, before.get(), after.get()), "read its events");
  return 1e-3 * milliseconds;
}

}  // namespace dyno::cuda
