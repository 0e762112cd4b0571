#include "plugin/weight_buffer.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/os/mapped_origin.h"
#include "compute/engine/tuning/tensor_requests.h"

namespace dyno::plugin {

Tensor shape_of(const ggml_tensor& tensor) {
  return {.name = {},
          .type = type_of(tensor),
          .shape = {tensor.ne[0], tensor.ne[1], tensor.ne[2] * tensor.ne[3], 1}};
}

bool is_repacked(const ggml_tensor& tensor, const KernelSet& kernels) {
  const TypeTraits* traits = find_traits(type_of(tensor));
  // Block sizes are compared because a fork of ggml may reuse a type number for a type of its own.
  return is_weight_type(type_of(tensor)) &&
         kernels.matrix(type_of(tensor), WeightLayout::kRepacked) != nullptr &&
         traits->block_weights == ggml_blck_size(tensor.type) &&
         traits->block_bytes == static_cast<int64_t>(ggml_type_size(tensor.type)) &&
         ggml_is_contiguous(&tensor) && ggml_nelements(&tensor) > 0 &&
         std::max(tensor.ne[0], tensor.ne[1]) < INT_MAX;
}

size_t WeightBuffer::bytes_for(const ggml_tensor& tensor, const KernelSet& kernels) {
  if (!is_repacked(tensor, kernels)) return ggml_nbytes(&tensor);
  return std::max<size_t>(ggml_nbytes(&tensor),
                          cpu::PackedMatrix(shape_of(tensor), kernels).bytes());
}

void WeightBuffer::place(ggml_tensor& tensor) {
  if (tensor.view_src != nullptr) return;
  shapes_[tensor.name] = shape_of(tensor);
  if (!is_repacked(tensor, kernels_)) return;
  Weight& weight = weights_.emplace_back(Weight{{shape_of(tensor), kernels_}});
  weight.matrix.data = static_cast<const uint8_t*>(tensor.data);
  tensor.extra = &weight;
}

void WeightBuffer::write(const ggml_tensor& tensor, std::span<const uint8_t> bytes,
                         int64_t offset) {
  const ggml_tensor& owner = owner_of(tensor);
  auto* weight = static_cast<Weight*>(owner.extra);
  if (weight == nullptr) {
    std::copy(bytes.begin(), bytes.end(), static_cast<uint8_t*>(tensor.data) + offset);
    return;
  }
  if (bytes.size() == ggml_nbytes(&owner)) return pack(owner, bytes.data());
  weight->pieces.resize(ggml_nbytes(&owner));
  std::copy(bytes.begin(), bytes.end(), weight->pieces.data() + tensor.view_offs + offset);
  weight->received_bytes += std::ssize(bytes);
  if (weight->received_bytes >= std::ssize(weight->pieces)) pack(owner, weight->pieces.data());
}

void WeightBuffer::pack(const ggml_tensor& tensor, const uint8_t* stored) {
  Weight& weight = *static_cast<Weight*>(tensor.extra);
  Tensor source = shape_of(tensor);
  source.memory = stored;
  // llama.cpp keeps its whole mapping of the model resident. We read through our own mapping and
  // release it as we go, so that the stored and the packed copy do not add up.
  if (const auto origin = release_mapped_bytes(stored, ggml_nbytes(&tensor))) {
    source.file = &files_.try_emplace(origin->file, origin->file).first->second;
    source.offset = origin->offset;
  }
  weight.matrix.pack(source, static_cast<uint8_t*>(tensor.data), pool_);
  weight.request = request_for(tensor.name, shapes_);
  weight.file = source.file;
  weight.file_offset = source.offset;
  weight.pieces = std::vector<uint8_t>();
  weight.received_bytes = 0;
}

void WeightBuffer::read(const ggml_tensor& tensor, std::span<uint8_t> bytes, int64_t offset) {
  const auto* weight = static_cast<const Weight*>(owner_of(tensor).extra);
  if (weight == nullptr) {
    std::copy_n(static_cast<const uint8_t*>(tensor.data) + offset, bytes.size(), bytes.begin());
  } else if (weight->file != nullptr) {
    weight->file->copy(weight->file_offset + static_cast<int64_t>(tensor.view_offs) + offset,
                       bytes);
  } else {
    throw Error(
        "{} is repacked, and this program wants it as it was stored. Load the model with mmap, or "
        "run without the plug-in.",
        owner_of(tensor).name);
  }
}

}  // namespace dyno::plugin
