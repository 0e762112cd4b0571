#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dyno {

enum class ValueType : uint32_t {
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kFloat32,
  kBool,
  kString,
  kArray,
  kUint64,
  kInt64,
  kFloat64,
};

// Returns the size of a number or a flag, and 0 for any other type.
int64_t scalar_bytes(ValueType type);

// A value as it lies in the file, whose bounds the reader has checked. It is decoded on demand,
// so a vocabulary costs nothing until it is used.
struct MetadataValue {
  ValueType type;  // For an array, this is the type of its elements.
  bool is_array;
  int64_t count;
  std::string_view encoded;
};

// A getter gives nothing for an absent key, and throws for a value of the wrong kind.
class Metadata {
 public:
  // Returns false when the key is already there.
  bool add(std::string_view key, MetadataValue value) { return values_.emplace(key, value).second; }

  const std::map<std::string_view, MetadataValue>& values() const { return values_; }
  const MetadataValue* find(std::string_view key) const;

  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  std::optional<std::string_view> text(std::string_view key) const;

  // A single value counts as an array of one.
  std::vector<double> numbers(std::string_view key) const;
  std::vector<std::string_view> texts(std::string_view key) const;

 private:
  std::map<std::string_view, MetadataValue> values_;
};

}  // namespace dyno
