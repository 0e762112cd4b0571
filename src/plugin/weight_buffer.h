#pragma once

#include <ggml.h>

#include <deque>
#include <map>

#include "base/os/mapped_file.h"
#include "compute/ops/packed_matrix.h"
#include "dyno/plans.h"

namespace dyno::plugin {

// A tensor of ggml's, repacked. Its `extra` points here.
struct Weight {
  cpu::PackedMatrix matrix;
  std::optional<Request> request{};  // What our own engine would ask for it, at one token.
  const MappedFile* file = nullptr;  // Where it came from, if that is known.
  int64_t file_offset = 0;
  std::vector<uint8_t> pieces{};  // While it arrives in several.
  int64_t received_bytes = 0;
};

// Whether a tensor that is no view is repacked in a WeightBuffer. Any other lies there as it is.
bool is_repacked(const ggml_tensor& tensor, const KernelSet& kernels);

// The memory behind a buffer of the plug-in's own type. Offsets are those of ggml's layout.
class WeightBuffer {
 public:
  static constexpr size_t kAlignment = 64;
  static size_t bytes_for(const ggml_tensor& tensor, const KernelSet& kernels);

  WeightBuffer(int64_t bytes, const KernelSet& kernels, int threads, ThreadPool::Team team)
      : memory_(bytes), kernels_(kernels), pool_(team, threads) {}

  uint8_t* base() const { return memory_.bytes(); }

  // Once its `data` points into this buffer.
  void place(ggml_tensor& tensor);
  void write(const ggml_tensor& tensor, std::span<const uint8_t> bytes, int64_t offset);
  // Throws for a repacked tensor that did not come from a mapped file.
  static void read(const ggml_tensor& tensor, std::span<uint8_t> bytes, int64_t offset);

 private:
  void pack(const ggml_tensor& tensor, const uint8_t* stored);

  PageBuffer memory_;
  const KernelSet& kernels_;
  ThreadPool pool_;
  std::deque<Weight> weights_;
  std::map<std::string, Tensor> shapes_;  // By name.
  std::map<Path, MappedFile> files_;
};

// The tensor that owns the memory of a view; any other tensor itself.
inline const ggml_tensor& owner_of(const ggml_tensor& tensor) {
  return tensor.view_src == nullptr ? tensor : *tensor.view_src;
}

// ggml numbers its types as GGUF does.
inline TensorType type_of(const ggml_tensor& tensor) {
  return static_cast<TensorType>(tensor.type);
}

}  // namespace dyno::plugin
