#pragma once

#include "compute/kernels/cuda/weight_layout.h"
#include "model/gguf/gguf_header.h"
#include "model/quant/block_formats.h"

namespace dyno::cuda {

// Repacks a tensor's rows into the layout of weight_layout.h, without loss.
class RowPacker {
 public:
  // Throws Unavailable for a type that has no kernels.
  explicit RowPacker(const Tensor& tensor);

  Encoding encoding() const { return encoding_; }
  const RowLayout& layout() const { return layout_; }
  int64_t stored_row_bytes() const { return stored_row_bytes_; }

  // Leaves the padding in `row` as it is.
  void pack(const uint8_t* stored, uint8_t* row) const;

 private:
  void pack_block(const uint8_t* block, int first_unit, uint8_t* row) const;
  void pack_codes(const uint8_t* codes, int unit, uint8_t* row) const;

  int columns_;
  int64_t stored_row_bytes_ = 0;
  // These two are set only for integer codes.
  BlockLayout block_{};
  void (*unpack_)(const uint8_t* stored, uint8_t* codes, uint8_t* fields) = nullptr;
  Encoding encoding_;
  RowLayout layout_;
};

}  // namespace dyno::cuda
