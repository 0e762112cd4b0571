#pragma once

#include "compute/engine/cuda/codebook.h"
#include "compute/kernels/cuda/weight_layout.h"
#include "model/gguf/gguf_header.h"
#include "model/quant/block_formats.h"

namespace dyno::cuda {

// The type must be one of kWeightTypes.
Encoding encoding_of(TensorType type);

// Repacks a tensor's rows into the layout of weight_layout.h, without loss.
class RowPacker {
 public:
  // Throws Unavailable for a type that has no kernels.
  explicit RowPacker(const Tensor& tensor);

  Encoding encoding() const { return encoding_; }
  // The layout lacks the address of its codebook, which the caller uploads.
  const RowLayout& layout() const { return layout_; }
  const Codebook* codebook() const { return codebook_; }
  int64_t stored_row_bytes() const { return stored_row_bytes_; }

  // Leaves the padding in `row` as it is.
  void pack(const uint8_t* stored, uint8_t* row) const;

 private:
  void pack_block(const uint8_t* block, int first_unit, uint8_t* row) const;
  uint32_t field_of(uint32_t header, const uint8_t* fields, int index) const;
  void pack_indices(const uint8_t* codes, uint32_t nibbles, int unit, uint8_t* row) const;
  void pack_codes(const uint8_t* codes, int unit, uint8_t* row) const;

  TensorType type_;
  int columns_;
  int64_t stored_row_bytes_ = 0;
  // These four are set only for integer codes.
  BlockLayout block_{};
  void (*unpack_)(const uint8_t* stored, uint8_t* codes, uint8_t* fields) = nullptr;
  uint32_t (*header_of_)(const uint8_t* stored) = nullptr;
  const Codebook* codebook_ = nullptr;
  Encoding encoding_;
  RowLayout layout_;
};

}  // namespace dyno::cuda
