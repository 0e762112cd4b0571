#include "plugin/weights/weight_buffer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/os/mapped_origin.h"
#include "base/units.h"
#include "plugin/context.h"

namespace dyno::plugin {
namespace {

// Threads are started for each tensor, so that none is left in the program once it has loaded. A
// thread repacks this much in about ten times what it takes to start.
int packing_threads(int64_t bytes) {
  constexpr int64_t kBytesPerThread = 512 * kKibibyte;
  return static_cast<int>(std::clamp<int64_t>(bytes / kBytesPerThread, 1,
                                              plugin_context().machine.placement.default_threads));
}

// Prepares for a change to `count` of the tensor's stored bytes.
void unpack_for_change(const Node& tensor, Weight* weight, int64_t count) {
  if (weight == nullptr || !weight->origin) return;
  if (count < tensor.span_bytes) {
    std::memcpy(tensor.data, weight->origin->data(), tensor.span_bytes);
  }
  weight->origin->file->release();
  weight->origin.reset();
}

}  // namespace

Tensor shape_of(const Node& tensor) {
  return {.name = {},
          .type = tensor.type,
          .shape = {tensor.ne[0], tensor.ne[1], tensor.ne[2] * tensor.ne[3], 1}};
}

int64_t WeightBuffer::bytes_for(const Node& tensor) {
  if (!is_repackable(tensor)) return tensor.span_bytes;
  return std::max(tensor.span_bytes,
                  cpu::PackedMatrix(shape_of(tensor), *plugin_context().kernels).bytes());
}

Weight* WeightBuffer::place(const Node& tensor) {
  if (!is_repackable(tensor)) return nullptr;
  const std::lock_guard guard(lock_);
  return &weights_.emplace_back(Weight{{shape_of(tensor), *plugin_context().kernels},
                                       LoadPlan::of_this_thread().use_of(tensor)});
}

void WeightBuffer::write(const Node& tensor, Weight* weight, std::span<const uint8_t> bytes,
                         int64_t offset) {
  const std::lock_guard guard(lock_);
  unpack_for_change(tensor, weight, std::ssize(bytes));
  const bool is_whole = std::ssize(bytes) == tensor.span_bytes;
  if (weight != nullptr && is_whole && repack(tensor, *weight, bytes.data())) return;
  std::memcpy(tensor.data + offset, bytes.data(), bytes.size());
  if (weight == nullptr) return;
  if (is_whole) {
    succeeds([&] { release_mapped_bytes(bytes.data(), tensor.span_bytes); });
  } else if (offset + std::ssize(bytes) == tensor.span_bytes) {
    repack(tensor, *weight, tensor.data);
  }
}

void WeightBuffer::fill(const Node& tensor, Weight* weight, uint8_t value, int64_t offset,
                        int64_t count) {
  const std::lock_guard guard(lock_);
  unpack_for_change(tensor, weight, count);
  std::fill_n(tensor.data + offset, count, value);
}

void WeightBuffer::clear(uint8_t value) {
  const std::lock_guard guard(lock_);
  for (Weight& weight : weights_) weight.origin.reset();
  std::fill_n(memory_.bytes(), memory_.size(), value);
}

std::optional<FileRange> WeightBuffer::mapped_range(const uint8_t* stored, int64_t bytes) {
  const std::optional<MappedOrigin> origin = release_mapped_bytes(stored, bytes);
  if (!origin) return std::nullopt;
  return FileRange{
      &mapped_files_.try_emplace({origin->file, origin->inode}, origin->file).first->second,
      origin->offset};
}

bool WeightBuffer::repack(const Node& tensor, Weight& weight, const uint8_t* stored) {
  if (weight.use == LoadPlan::Use::kLookup) return false;
  succeeds([&] {
    ThreadPool pool(packing_threads(tensor.span_bytes), {});
    // llama.cpp keeps its whole mapping of the model resident. We read through our own mapping and
    // release it as we go, so that the stored and the packed copy do not add up.
    std::optional<FileRange> origin = mapped_range(stored, tensor.span_bytes);
    const bool is_in_own_memory = stored == tensor.data;
    const bool reads_file = origin.has_value() || is_in_own_memory;
    // Without mmap no token should wait for the disk, so a table that is looked up stays as stored.
    if (!origin && weight.use == LoadPlan::Use::kMatmul) {
      if (!loader_files_) loader_files_.emplace();
      origin = loader_files_->find(tensor.name, {stored, static_cast<size_t>(tensor.span_bytes)},
                                   !is_in_own_memory, pool);
    }
    if (!origin) return;
    Tensor source = shape_of(tensor);
    if (reads_file) {
      source.file = origin->file;
      source.offset = origin->offset;
    } else {
      source.memory = stored;
    }
    weight.matrix.pack(source, std::array{tensor.data}, pool);
    weight.origin = origin;
  });
  return weight.origin.has_value();
}

}  // namespace dyno::plugin
