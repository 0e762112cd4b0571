#include "compute/engine/cuda/queue.h"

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

}  // namespace

Queue::Queue(GpuFacts gpu)
    : gpu_(std::move(gpu)), may_overlap_(compiled_capability(gpu_) >= kFirstOverlappingCapability) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  stream_.reset(stream);
}

Queue::~Queue() {
  // Errors are ignored here, because whoever needed the work has already seen them.
  cudaStreamSynchronize(stream_.get());
}

Blas& Queue::blas() {
  if (!blas_) blas_.emplace(memory_);
  return *blas_;
}

const int* Queue::add_table(const std::vector<int>& table) {
  // Layers with the same sliding window have the same table, and share it.
  size_t index = 0;
  while (index < used_tables_ && tables_[index].content != table) ++index;
  if (index == tables_.size()) tables_.push_back({Scratch<int>(memory_)});
  const int* address = tables_[index].buffer.reserve(std::ssize(table));
  if (index == used_tables_) tables_[used_tables_++].content = table;
  return address;
}

std::vector<Queue::Command> Queue::take_commands() {
  for (size_t index = 0; index < used_tables_; ++index) {
    auto& [buffer, content] = tables_[index];
    check(cudaMemcpyAsync(buffer.reserve(0), content.data(), content.size() * sizeof(int),
                          cudaMemcpyHostToDevice, stream_.get()),
          "upload a table of pages");
  }
  used_tables_ = 0;
  is_decode_step_ = false;
  return std::exchange(pending_, {});
}

void Queue::start(Command& command, bool follows_our_kernel) {
  const auto [x, y, z] = command.grid;
  if (std::max(y, z) > kLargestGridSide) {
    throw Unavailable("this needs {} blocks where CUDA allows {}. Use fewer tokens at once.",
                      std::max(y, z), kLargestGridSide);
  }
  if (command.shared_bytes > kDefaultSharedBytes) {
    check(cudaFuncSetAttribute(command.entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               command.shared_bytes),
          "give a kernel its shared memory");
  }
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t launch{.gridDim = dim3(x, y, z),
                                  .blockDim = dim3(command.threads),
                                  .dynamicSmemBytes = static_cast<size_t>(command.shared_bytes),
                                  .stream = stream_.get(),
                                  .attrs = &overlap,
                                  .numAttrs = follows_our_kernel && may_overlap_ ? 1U : 0U};
  void* arguments = std::visit([](auto& own) -> void* { return &own; }, command.arguments);
  check(cudaLaunchKernelExC(&launch, command.entry, &arguments), "start a kernel");
}

void Queue::issue(std::vector<Command>& commands) {
  bool follows_our_kernel = false;
  for (Command& command : commands) {
    if (const auto* matmul = std::get_if<BlasMatmul>(&command.arguments)) {
      blas().run(*matmul, stream_.get());
    } else {
      start(command, follows_our_kernel);
    }
    follows_our_kernel = command.entry != nullptr;
  }
}

Queue::Graph Queue::capture(const std::function<void()>& issue_all) {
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

void Queue::issue_as_graph(std::vector<Command> commands) {
  auto known = std::find_if(graphs_.begin(), graphs_.end(),
                            [&](const auto& entry) { return entry.first == commands; });
  if (known == graphs_.end()) {
    if (graphs_.size() == kMaxGraphs) graphs_.pop_back();
    Graph graph = capture([&] { issue(commands); });
    known = graphs_.emplace(graphs_.begin(), std::move(commands), std::move(graph));
  }
  check(cudaGraphLaunch(known->second.get(), stream_.get()), "start a graph");
}

void Queue::flush() {
  std::vector<Command> commands = take_commands();
  issue(commands);
}

void Queue::wait() {
  check(cudaStreamSynchronize(stream_.get()), "finish its work");
}

// With pageable host memory, cudaMemcpyAsync returns once it has staged its own copy.
void Queue::write(const void* host, void* device, int64_t bytes) {
  flush();
  check(cudaMemcpyAsync(device, host, static_cast<size_t>(bytes), cudaMemcpyHostToDevice,
                        stream_.get()),
        "upload data");
}

void Queue::clear(void* device, int64_t bytes) {
  flush();
  check(cudaMemsetAsync(device, 0, static_cast<size_t>(bytes), stream_.get()), "clear memory");
}

void Queue::read(const void* device, void* host, int64_t bytes) {
  if (is_decode_step_) issue_as_graph(take_commands());
  flush();
  check(cudaMemcpyAsync(host, device, static_cast<size_t>(bytes), cudaMemcpyDeviceToHost,
                        stream_.get()),
        "download data");
  wait();
}

void Queue::finish() {
  flush();
  wait();
}

// The events are inside the graph, so that the time to submit it is not between them.
double Queue::seconds_of(const std::function<void()>& work) {
  flush();
  work();
  std::vector<Command> commands = take_commands();
  const auto before = make_event();
  const auto after = make_event();
  const auto record = [&](cudaEvent_t event) {
    check(cudaEventRecordWithFlags(event, stream_.get(), cudaEventRecordExternal),
          "record an event");
  };
  const Graph graph = capture([&] {
    record(before.get());
    issue(commands);
    record(after.get());
  });
  check(cudaGraphLaunch(graph.get(), stream_.get()), "start a graph");
  wait();
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, before.get(), after.get()), "read its events");
  return 1e-3 * milliseconds;
}

void Queue::end_of(Operation operation) {
  if (timer_ == nullptr) return;
  finish();
  timer_->charge(operation);
}

}  // namespace dyno::cuda
