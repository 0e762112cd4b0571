#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <variant>

#include "compute/engine/cuda/blas.h"
#include "compute/ops/operation_timer.h"

namespace dyno::cuda {

// One GPU's stream and memory. Launches are only recorded until something needs their results. The
// launches of a decode step are then submitted as one CUDA graph. The next step records the same
// launches, and so finds the same graph. The forward pass therefore need not know about graphs, and
// no graph can be stale.
class Queue {
 public:
  explicit Queue(GpuFacts gpu);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  const GpuFacts& gpu() const { return gpu_; }
  Memory& memory() { return memory_; }
  Blas& blas();

  template <class Arguments>
  void launch(const Kernel<Arguments>& kernel, Index grid, const Arguments& arguments) {
    pending_.push_back({kernel.entry, kernel.threads, kernel.shared_bytes, grid, arguments});
  }
  // The matmul must be one that blas() can run.
  void multiply(const BlasMatmul& matmul) { pending_.push_back({.arguments = matmul}); }
  // Adds a table for the launches up to the next read or write. It is uploaded before any of them
  // runs.
  const int* add_table(const std::vector<int>& table);
  void mark_decode_step() { is_decode_step_ = true; }

  // These run in order with the launches. The host memory may be reused as soon as they return.
  void write(const void* host, void* device, int64_t bytes);
  void clear(void* device, int64_t bytes);
  void read(const void* device, void* host, int64_t bytes);
  void finish();

  // Runs the launches that `work` records as one graph, and returns the time that the GPU measured.
  double seconds_of(const std::function<void()>& work);

  // While a timer is set, the host waits for each operation to finish.
  void set_timer(OperationTimer* timer) { timer_ = timer; }
  void end_of(Operation operation);

 private:
  struct Command {
    const void* entry = nullptr;
    int threads = 0;
    int shared_bytes = 0;
    Index grid{};
    std::variant<BlasMatmul, RowArguments, MatmulArguments, ExpandArguments, RouteArguments,
                 GroupArguments, MixArguments, HeadArguments, AttentionArguments, ProbeArguments>
        arguments;

    bool operator==(const Command&) const = default;
  };

  struct Table {
    Scratch<int> buffer;
    std::vector<int> content{};
  };

  using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  std::vector<Command> take_commands();
  void start(Command& command, bool follows_our_kernel);
  void issue(std::vector<Command>& commands);
  Graph capture(const std::function<void()>& issue_all);
  void issue_as_graph(std::vector<Command> commands);
  void flush();
  void wait();

  GpuFacts gpu_;
  bool may_overlap_;
  Memory memory_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  std::optional<Blas> blas_;
  std::vector<Command> pending_;
  std::deque<Table> tables_;
  size_t used_tables_ = 0;
  bool is_decode_step_ = false;
  std::deque<std::pair<std::vector<Command>, Graph>> graphs_;  // The newest graph comes first.
  OperationTimer* timer_ = nullptr;
};

}  // namespace dyno::cuda
