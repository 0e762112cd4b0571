#pragma once

#include <cstring>
#include <span>

#include "compute/engine/cuda/stream.h"
#include "compute/ops/operation_timer.h"

namespace dyno::cuda {

// One GPU's stream and memory. Launches and uploads are only recorded until something needs their
// results. A decode step is then one CUDA graph, from the upload of its embeddings to the download
// of its logits.
class Queue {
 public:
  explicit Queue(GpuFacts gpu) : gpu_(std::move(gpu)) {}

  const GpuFacts& gpu() const { return gpu_; }
  Memory& memory() { return memory_; }
  Blas& blas() { return stream_.blas(); }
  bool overlaps() const { return stream_.overlaps(); }
  // Returns how many blocks of a kernel the whole GPU runs at once.
  template <class Arguments>
  int resident_blocks(const Kernel<Arguments>& kernel) {
    return gpu_.multiprocessors *
           stream_.resident_blocks(kernel.entry, kernel.threads, kernel.shared_bytes);
  }

  template <class Arguments>
  void launch(const Kernel<Arguments>& kernel, Index grid, const Arguments& arguments) {
    add({kernel.entry, kernel.threads, kernel.shared_bytes, grid, arguments});
  }
  // The matmul must be one that blas() can run.
  void multiply(const BlasMatmul& matmul) { add({.arguments = matmul}); }
  // This changes whenever work is added that may change the GPU's memory.
  int64_t revision() const { return revision_; }

  // Adds a table for the launches up to the next read or write. It is uploaded before any of them
  // runs.
  const int* add_table(const std::vector<int>& table);
  // Returns zeros, which a kernel must leave as zeros.
  int* counters(int64_t count);

  // Adds the launches that `record` makes, as part of a decode step. If an earlier call had the
  // same key, its launches are used and `record` is not called. The tables must be added first.
  void add_decode_step(const std::vector<int64_t>& key, const std::function<void()>& record);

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
  struct Table {
    Scratch<int> buffer;
    std::vector<int> content{};
  };

  void add(Command command);
  Transfer staged(const void* host, void* device, int64_t bytes);
  Commands take_table_uploads();
  Recording keep(const std::vector<int64_t>& key, Commands commands);

  GpuFacts gpu_;
  Memory memory_;
  Staging staging_;
  Stream stream_{gpu_, memory_};
  Commands pending_;
  int64_t revision_ = 0;
  int64_t transfers_ = 0;  // This counts what a recording cannot hold: tables, copies and waits.
  std::deque<Table> tables_;
  size_t used_tables_ = 0;
  std::span<int> counters_;
  bool is_decode_step_ = false;
  std::deque<std::pair<std::vector<int64_t>, Recording>> recordings_;  // The newest comes first.
  OperationTimer* timer_ = nullptr;
};

// Writes entry `index` of a table whose entries are structs.
template <class Entry>
void set_entry(std::vector<int>& table, size_t index, const Entry& entry) {
  std::memcpy(&table[index * sizeof entry / sizeof(int)], &entry, sizeof entry);
}

}  // namespace dyno::cuda
