#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "model/gguf/gguf_metadata.h"
#include "model/quant/tensor_type.h"

namespace dyno {

class MappedFile;

struct Tensor {
  std::string_view name;
  TensorType type = TensorType::kF32;
  std::array<int64_t, 4> shape{1, 1, 1, 1};  // The order is columns, rows, experts.
  int64_t offset = 0;                        // This counts from the start of its file.
  int64_t bytes = 0;
  const MappedFile* file = nullptr;
  const uint8_t* memory = nullptr;  // A tensor that has no file has its data here.
  // In a slice of each expert's rows, the experts lie this many bytes apart. It is 0 in a whole
  // tensor.
  int64_t expert_stride = 0;

  int64_t weights() const { return shape[0] * shape[1] * shape[2] * shape[3]; }
};

struct GgufHeader {
  int version = 0;
  Metadata metadata;
  std::vector<Tensor> tensors;
};

// This is thrown when the content ends inside the header.
class HeaderCutShort : public Error {
 public:
  using Error::Error;
};

// Parses the header at the start of a file, and checks every count and offset against the file's
// size. The result points into `content`; `name` is for messages.
GgufHeader parse_gguf(std::string_view content, int64_t file_bytes, const std::string& name);

}  // namespace dyno
