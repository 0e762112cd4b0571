#include "model/gguf/gguf_header.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/units.h"
#include "model/gguf/foreign_files.h"

namespace dyno {
namespace {

constexpr uint64_t kHeaderLimitBytes = 256 * kMebibyte;
constexpr uint64_t kEntryLimit = 1'000'000;
constexpr int kArrayDepthLimit = 8;
// This is far beyond any model, and small enough that sums of sizes cannot overflow.
constexpr uint64_t kSizeLimit = uint64_t{1} << 42;

class HeaderParser {
 public:
  HeaderParser(std::string_view content, const std::string& name)
      : content_(content), name_(name) {}

  GgufHeader parse(int64_t file_bytes) {
    GgufHeader header;
    take(4);
    header.version = read_version();
    const uint64_t tensor_count = read_count("tensors");
    const uint64_t key_count = read_count("keys");
    for (uint64_t index = 0; index < key_count; ++index) {
      const std::string_view key = read_text();
      if (!header.metadata.add(key, read_value(read<ValueType>(), 0))) {
        throw_damaged(fmt::format("the key {:.80} stands twice", key));
      }
    }
    for (uint64_t index = 0; index < tensor_count; ++index) header.tensors.push_back(read_tensor());
    place_tensors(header, file_bytes);
    return header;
  }

 private:
  [[noreturn]] void throw_damaged(std::string_view detail) const {
    throw Error("{} is damaged: {}. Download or convert it again.", name_, detail);
  }

  // Checks that `count` elements of `width` bytes can follow, without overflow.
  void require(uint64_t count, uint64_t width) const {
    if (count > (content_.size() - position_) / width) {
      throw HeaderCutShort(
          "{} is truncated or damaged: it ends inside its header, at {}. Download it again.", name_,
          format_bytes(std::ssize(content_)));
    }
    if (position_ + count * width > kHeaderLimitBytes) {
      throw Error("{} has a header beyond the limit of 256 MiB", name_);
    }
  }

  std::string_view take(uint64_t count, uint64_t width = 1) {
    require(count, width);
    const std::string_view taken = content_.substr(position_, count * width);
    position_ += taken.size();
    return taken;
  }

  template <class Scalar>
  Scalar read() {
    Scalar value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view read_text() { return take(read<uint64_t>()); }

  int read_version() {
    const auto version = read<uint32_t>();
    if (version == 2 || version == 3) return static_cast<int>(version);
    if (version != 0 && (version & 0xffffU) == 0) {
      throw Error("{} is a big-endian GGUF file. Get the usual little-endian one.", name_);
    }
    throw Error("{} has GGUF version {}, and llm-dyno reads versions 2 and 3. {}", name_, version,
                version < 2 ? "Convert the model again." : "Update llm-dyno.");
  }

  uint64_t read_count(std::string_view what) {
    const auto count = read<uint64_t>();
    if (count > kEntryLimit) {
      throw Error("{} claims {} {}, beyond the limit of 1,000,000. It is probably damaged.", name_,
                  count, what);
    }
    return count;
  }

  MetadataValue read_value(ValueType type, int depth) {
    const bool is_array = type == ValueType::kArray;
    if (is_array) type = read<ValueType>();
    const uint64_t count = is_array ? read<uint64_t>() : 1;
    if (type > ValueType::kFloat64) throw_damaged("a value has an unknown type");
    if (depth > kArrayDepthLimit) throw_damaged("arrays are nested too deeply");
    const size_t start = position_;
    if (const int64_t width = scalar_bytes(type); width > 0) {
      take(count, static_cast<uint64_t>(width));
    } else {
      require(count, sizeof(uint64_t));
      for (uint64_t index = 0; index < count; ++index) {
        if (type == ValueType::kString) {
          read_text();
        } else {
          read_value(type, depth + 1);
        }
      }
    }
    return {type, is_array, static_cast<int64_t>(count), content_.substr(start, position_ - start)};
  }

  Tensor read_tensor() {
    Tensor tensor{.name = read_text()};
    const auto reject = [&](std::string_view fault) {
      throw_damaged(fmt::format("tensor {:.80} has {}", tensor.name, fault));
    };
    const auto dimensions = read<uint32_t>();
    if (dimensions > tensor.shape.size()) reject("more than four dimensions");
    uint64_t room = kSizeLimit;
    for (uint32_t dimension = 0; dimension < dimensions; ++dimension) {
      const auto size = read<uint64_t>();
      if (size > room) reject("an impossible size");
      room /= std::max<uint64_t>(size, 1);
      tensor.shape.at(dimension) = static_cast<int64_t>(size);
    }
    tensor.type = read<TensorType>();
    const auto offset = read<uint64_t>();
    if (offset > kSizeLimit) reject("an impossible offset");
    tensor.offset = static_cast<int64_t>(offset);
    if (const TypeTraits* traits = find_traits(tensor.type)) {
      if (tensor.shape[0] % traits->block_weights != 0) reject("rows that are not whole blocks");
      tensor.bytes = stored_bytes(tensor.type, tensor.weights());
    }
    return tensor;
  }

  void place_tensors(GgufHeader& header, int64_t file_bytes) const {
    const int64_t alignment = header.metadata.integer("general.alignment").value_or(32);
    if (alignment <= 0 || !std::has_single_bit(static_cast<uint64_t>(alignment))) {
      throw_damaged("its alignment is not a power of two");
    }
    const int64_t data_start = round_up(static_cast<int64_t>(position_), alignment);
    int64_t needed_bytes = 0;
    std::vector<int64_t> starts;
    for (Tensor& tensor : header.tensors) {
      if (tensor.offset % alignment != 0) throw_damaged("a tensor is not aligned");
      tensor.offset += data_start;
      starts.push_back(tensor.offset);
      needed_bytes = std::max(needed_bytes, tensor.offset + tensor.bytes);
    }
    if (needed_bytes > file_bytes) {
      throw Error(
          "{} is truncated: it has {} bytes and its tensors need {} ({}). Finish or repeat "
          "the download.",
          name_, file_bytes, needed_bytes, format_bytes(needed_bytes));
    }
    // A fork's own type has no known size, but that fork can still be benchmarked on it.
    std::sort(starts.begin(), starts.end());
    for (Tensor& tensor : header.tensors) {
      if (find_traits(tensor.type) != nullptr) continue;
      const auto next = std::upper_bound(starts.begin(), starts.end(), tensor.offset);
      tensor.bytes = (next == starts.end() ? file_bytes : *next) - tensor.offset;
    }
  }

  std::string_view content_;
  const std::string& name_;
  size_t position_ = 0;
};

}  // namespace

GgufHeader parse_gguf(std::string_view content, int64_t file_bytes, const std::string& name) {
  if (!content.starts_with("GGUF")) throw Error("{} {}", name, describe_foreign_file(content));
  return HeaderParser(content, name).parse(file_bytes);
}

}  // namespace dyno
