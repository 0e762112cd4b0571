#include "model/gguf/gguf_writer.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/os/interrupt.h"
#include "base/units.h"

namespace dyno {
namespace {

constexpr int64_t kAlignment = 32;
constexpr int64_t kBatchBytes = 4 * kMebibyte;

template <class Scalar>
void append(std::string& encoded, Scalar value, size_t bytes = sizeof(Scalar)) {
  encoded.append(reinterpret_cast<const char*>(&value), bytes);
}

void append_text(std::string& encoded, std::string_view text) {
  append<uint64_t>(encoded, text.size());
  encoded += text;
}

std::string padding_after(int64_t bytes) {
  std::string padding(static_cast<size_t>(round_up(bytes, kAlignment) - bytes), '\0');
  return padding;
}

}  // namespace

void GgufWriter::start_value(std::string_view key, ValueType type) {
  ++key_count_;
  append_text(encoded_values_, key);
  append(encoded_values_, type);
}

void GgufWriter::start_array(std::string_view key, ValueType type, size_t count) {
  start_value(key, ValueType::kArray);
  append(encoded_values_, type);
  append<uint64_t>(encoded_values_, count);
}

void GgufWriter::set_integer(std::string_view key, int64_t value, ValueType type) {
  start_value(key, type);
  append(encoded_values_, value, static_cast<size_t>(scalar_bytes(type)));
}

void GgufWriter::set_float(std::string_view key, float value) {
  start_value(key, ValueType::kFloat32);
  append(encoded_values_, value);
}

void GgufWriter::set_text(std::string_view key, std::string_view value) {
  start_value(key, ValueType::kString);
  append_text(encoded_values_, value);
}

void GgufWriter::set_integers(std::string_view key, std::span<const int32_t> values) {
  start_array(key, ValueType::kInt32, values.size());
  for (const int32_t value : values) append(encoded_values_, value);
}

void GgufWriter::set_floats(std::string_view key, std::span<const float> values) {
  start_array(key, ValueType::kFloat32, values.size());
  for (const float value : values) append(encoded_values_, value);
}

void GgufWriter::set_texts(std::string_view key, std::span<const std::string> values) {
  start_array(key, ValueType::kString, values.size());
  for (const std::string& value : values) append_text(encoded_values_, value);
}

void GgufWriter::add_tensor(std::string_view name, TensorType type,
                            const std::vector<int64_t>& shape, Fill fill) {
  append_text(encoded_tensors_, name);
  append(encoded_tensors_, static_cast<uint32_t>(shape.size()));
  int64_t weights = 1;
  for (const int64_t size : shape) {
    append(encoded_tensors_, size);
    weights *= size;
  }
  append(encoded_tensors_, type);
  append(encoded_tensors_, data_bytes_);
  data_bytes_ += round_up(stored_bytes(type, weights), kAlignment);
  tensors_.push_back({type, shape.at(0), weights / shape.at(0), std::move(fill)});
}

std::string GgufWriter::header() const {
  std::string encoded = "GGUF";
  append<uint32_t>(encoded, 3);
  append<uint64_t>(encoded, tensors_.size());
  append(encoded, key_count_);
  encoded += encoded_values_ + encoded_tensors_;
  return encoded + padding_after(std::ssize(encoded));
}

void GgufWriter::write(const Path& path) const {
  // The file is opened before the check, because that removes what a killed writer left behind.
  AtomicFile file(path);
  require_disk_space(path, file_bytes());
  file.write(header());
  std::string batch;
  for (const PendingTensor& tensor : tensors_) {
    const int64_t row_bytes = stored_bytes(tensor.type, tensor.columns);
    const int64_t batch_rows = divide_up(kBatchBytes, row_bytes);
    for (int64_t row = 0; row < tensor.rows; row += batch_rows) {
      throw_if_interrupted();
      const int64_t rows = std::min(batch_rows, tensor.rows - row);
      batch.resize(static_cast<size_t>(rows * row_bytes));
      tensor.fill(rows * tensor.columns, reinterpret_cast<uint8_t*>(batch.data()));
      file.write(batch);
    }
    file.write(padding_after(tensor.rows * row_bytes));
  }
  file.commit();
}

}  // namespace dyno
