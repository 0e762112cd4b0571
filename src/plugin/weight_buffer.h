#pragma once

#include <ggml.h>

#include <deque>
#include <map>

#include "base/os/mapped_file.h"
#include "compute/ops/packed_matrix.h"
#include "dyno/plans.h"

namespace dyno::plugin {

// A ggml tensor in our packed layout. The tensor's `extra` field points here.
struct Weight {
  cpu::PackedMatrix matrix;
  // This is the tuning request that our engine would make for it, at one token.
  std::optional<Request> request{};
  const MappedFile* file = nullptr;  // This is the file that it came from, if that is known.
  int64_t file_offset = 0;
  std::vector<uint8_t> pieces{};  // A tensor that arrives in several writes is collected here.
  int64_t received_bytes = 0;
};

// Returns the tensor's type and shape, with its last two dimensions as experts.
Tensor shape_of(const ggml_tensor& tensor);

// Returns true if a WeightBuffer repacks this tensor, which must not be a view. Any other tensor is
// stored unchanged.
bool is_repacked(const ggml_tensor& tensor, const KernelSet& kernels);

// The memory behind a ggml buffer of the plug-in's own type. Offsets refer to ggml's layout, not to
// the packed one.
class WeightBuffer {
 public:
  static constexpr size_t kAlignment = 64;
  static size_t bytes_for(const ggml_tensor& tensor, const KernelSet& kernels);

  WeightBuffer(int64_t bytes, const KernelSet& kernels, int threads, ThreadPool::Team team)
      : memory_(bytes), kernels_(kernels), pool_(team, threads) {}

  uint8_t* base() const { return memory_.bytes(); }

  // Registers a tensor whose `data` already points into this buffer.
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
  std::map<std::string, Tensor> shapes_;  // The key is the tensor's name.
  std::map<Path, MappedFile> files_;
};

// Returns the tensor that owns a view's memory, or the tensor itself if it is not a view.
inline const ggml_tensor& owner_of(const ggml_tensor& tensor) {
  return tensor.view_src == nullptr ? tensor : *tensor.view_src;
}
const ggml_tensor& owner_of(const ggml_tensor&& tensor) = delete;

// ggml numbers its types as GGUF does.
inline TensorType type_of(const ggml_tensor& tensor) {
  return static_cast<TensorType>(tensor.type);
}

}  // namespace dyno::plugin
