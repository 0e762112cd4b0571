#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/os/files.h"
#include "model/gguf/gguf_metadata.h"
#include "model/quant/tensor_type.h"

namespace dyno {

// Writes GGUF version 3. Tensor data is asked for a few rows at a time, so a file may be larger
// than memory.
class GgufWriter {
 public:
  // Fills `stored` with the next `weights` values of a tensor, which are whole rows.
  using Fill = std::function<void(int64_t weights, uint8_t* stored)>;

  void set_integer(std::string_view key, int64_t value, ValueType type = ValueType::kUint32);
  void set_float(std::string_view key, float value);
  void set_text(std::string_view key, std::string_view value);
  void set_integers(std::string_view key, std::span<const int32_t> values);
  void set_floats(std::string_view key, std::span<const float> values);
  void set_texts(std::string_view key, std::span<const std::string> values);

  // `shape` is columns, then rows, then experts.
  void add_tensor(std::string_view name, TensorType type, const std::vector<int64_t>& shape,
                  Fill fill);

  // Returns everything that comes before the tensors' data.
  std::string header() const;
  int64_t file_bytes() const { return std::ssize(header()) + data_bytes_; }

  // Checks disk space first. The file appears whole or not at all.
  void write(const Path& path) const;

 private:
  struct PendingTensor {
    TensorType type;
    int64_t columns;
    int64_t rows;
    Fill fill;
  };

  void start_value(std::string_view key, ValueType type);
  void start_array(std::string_view key, ValueType type, size_t count);

  int64_t key_count_ = 0;
  int64_t data_bytes_ = 0;
  std::string encoded_values_;
  std::string encoded_tensors_;
  std::vector<PendingTensor> tensors_;
};

}  // namespace dyno
