#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "compute/engine/cuda/command.h"

namespace dyno::cuda {

// Hands commands to a CUDA stream, one by one or as a graph.
class Stream {
 public:
  Stream(const GpuFacts& gpu, Memory& memory);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // Whether a kernel may start before the previous one has ended.
  bool overlaps() const { return overlaps_; }
  Blas& blas();
  // Asks CUDA how many blocks of a kernel fit on one SM.
  int resident_blocks(const void* entry, int threads, int shared_bytes);

  void issue(const Commands& commands);
  // Equal commands find the same graph, so no graph can be stale.
  void issue_as_graph(Commands commands);
  // Runs the commands, and returns the time that the GPU measured.
  double seconds_of(const Commands& commands);
  // Unlike a command, this may copy pageable memory.
  void copy(const Transfer& transfer);
  void clear(void* device, int64_t bytes);
  void wait();

 private:
  using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  void start(const Command& command, bool follows_our_kernel);
  Graph capture(const std::function<void()>& issue_all);

  Memory& memory_;
  bool is_serial_;
  bool overlaps_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  std::optional<Blas> blas_;
  std::map<std::pair<const void*, int>, int> resident_blocks_;
  std::deque<std::pair<Commands, Graph>> graphs_;  // The newest graph comes first.
};

}  // namespace dyno::cuda
