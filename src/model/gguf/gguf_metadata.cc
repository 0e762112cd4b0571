#include "model/gguf/gguf_metadata.h"

#include <cmath>
#include <cstring>

#include "base/error.h"

namespace dyno {
namespace {

template <class Scalar>
Scalar load(const char* encoded) {
  Scalar value;
  std::memcpy(&value, encoded, sizeof value);
  return value;
}

double decode_number(ValueType type, const char* encoded) {
  switch (type) {
    case ValueType::kInt8:
      return load<int8_t>(encoded);
    case ValueType::kUint16:
      return load<uint16_t>(encoded);
    case ValueType::kInt16:
      return load<int16_t>(encoded);
    case ValueType::kUint32:
      return load<uint32_t>(encoded);
    case ValueType::kInt32:
      return load<int32_t>(encoded);
    case ValueType::kFloat32:
      return load<float>(encoded);
    case ValueType::kUint64:
      return static_cast<double>(load<uint64_t>(encoded));
    case ValueType::kInt64:
      return static_cast<double>(load<int64_t>(encoded));
    case ValueType::kFloat64:
      return load<double>(encoded);
    default:
      return load<uint8_t>(encoded);
  }
}

[[noreturn]] void throw_wrong_kind(std::string_view key, std::string_view expected) {
  throw Error("the model's header is damaged: {} should be {}. Download or convert it again.", key,
              expected);
}

}  // namespace

int64_t scalar_bytes(ValueType type) {
  constexpr int64_t kBytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
  return type <= ValueType::kFloat64 ? kBytes[static_cast<uint32_t>(type)] : 0;
}

const MetadataValue* Metadata::find(std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : &found->second;
}

std::optional<double> Metadata::number(std::string_view key) const {
  const MetadataValue* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (value->is_array || scalar_bytes(value->type) == 0) throw_wrong_kind(key, "a number");
  return decode_number(value->type, value->encoded.data());
}

std::optional<int64_t> Metadata::integer(std::string_view key) const {
  const std::optional<double> value = number(key);
  if (!value) return std::nullopt;
  if (*value != std::floor(*value) || std::abs(*value) > 0x1p53) {
    throw_wrong_kind(key, "a whole number");
  }
  return static_cast<int64_t>(*value);
}

std::optional<std::string_view> Metadata::text(std::string_view key) const {
  const MetadataValue* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (value->is_array || value->type != ValueType::kString) throw_wrong_kind(key, "text");
  return value->encoded.substr(sizeof(uint64_t));
}

std::vector<double> Metadata::numbers(std::string_view key) const {
  const MetadataValue* value = find(key);
  if (value == nullptr) return {};
  const int64_t width = scalar_bytes(value->type);
  if (width == 0) throw_wrong_kind(key, "numbers");
  std::vector<double> decoded(static_cast<size_t>(value->count));
  for (int64_t index = 0; index < value->count; ++index) {
    decoded[index] = decode_number(value->type, value->encoded.data() + index * width);
  }
  return decoded;
}

std::vector<std::string_view> Metadata::texts(std::string_view key) const {
  const MetadataValue* value = find(key);
  if (value == nullptr) return {};
  if (value->type != ValueType::kString) throw_wrong_kind(key, "a list of text");
  std::vector<std::string_view> decoded(static_cast<size_t>(value->count));
  std::string_view rest = value->encoded;
  for (std::string_view& element : decoded) {
    element = rest.substr(sizeof(uint64_t), load<uint64_t>(rest.data()));
    rest.remove_prefix(sizeof(uint64_t) + element.size());
  }
  return decoded;
}

}  // namespace dyno
