#include "model/gguf/gguf_model.h"

#include "base/error.h"
#include "base/os/interrupt.h"
#include "base/text.h"
#include "base/units.h"
#include "model/quant/quantize.h"

namespace dyno {
namespace {

bool has_shard_suffix(std::string_view stem) {
  return model_name_of_file(fmt::format("{}.gguf", stem)) != stem;
}

}  // namespace

std::vector<float> read_floats(const Tensor& tensor) {
  std::vector<uint8_t> stored(static_cast<size_t>(tensor.bytes));
  tensor.file->copy(tensor.offset, stored);
  std::vector<float> values(static_cast<size_t>(tensor.weights()));
  if (!values.empty()) dequantize(tensor.type, stored.data(), values);
  return values;
}

bool is_model_file_name(const Path& path) {
  const std::string name = to_lower(path.filename().string());
  return name.ends_with(".gguf") && name.find("mmproj") == std::string::npos &&
         !name.starts_with("imatrix") && !name.starts_with("ggml-vocab");
}

std::string model_name_of(const Path& path) {
  return model_name_of_file(path.filename().string());
}

GgufModel::GgufModel(const Path& path) {
  header_ = map_file(path);
  if (const int64_t count = metadata().integer("split.count").value_or(1); count > 1) {
    // Shards are found by name. A link that has the name is kept, since in the Hugging Face
    // cache its target is named by a hash; any other link is followed.
    map_shards(has_shard_suffix(path.stem().string()) ? path : std::filesystem::canonical(path),
               count);
  }
  path_ = files_.front()->path();
  index_tensors();
}

GgufModel::GgufModel(const GgufWriter& writer, const Path& path)
    : GgufModel(std::vector<FileStart>{{path.string(), writer.header(), writer.file_bytes()}}) {}

GgufModel::GgufModel(std::vector<FileStart> shards)
    : path_(shards.at(0).name), starts_(std::move(shards)) {
  for (const FileStart& start : starts_) {
    GgufHeader header = parse_gguf(start.bytes, start.file_bytes, start.name);
    if (&start == &starts_.front()) {
      header_ = std::move(header);
    } else {
      header_.tensors.insert(header_.tensors.end(), header.tensors.begin(), header.tensors.end());
    }
  }
  index_tensors();
}

void GgufModel::index_tensors() {
  for (size_t index = 0; index < tensors().size(); ++index) {
    if (!index_by_name_.emplace(tensors()[index].name, index).second) {
      throw Error("{} is damaged: the tensor {:.80} stands twice. Download or convert it again.",
                  path_.string(), tensors()[index].name);
    }
  }
}

GgufHeader GgufModel::map_file(const Path& path) {
  const MappedFile& file = *files_.emplace_back(std::make_unique<MappedFile>(path));
  GgufHeader header = parse_gguf(file.bytes(), std::ssize(file.bytes()), path.string());
  for (Tensor& tensor : header.tensors) tensor.file = &file;
  return header;
}

void GgufModel::map_shards(const Path& any_shard, int64_t count) {
  if (!has_shard_suffix(any_shard.stem().string())) {
    throw Error(
        "{} is one of {} shards, but its name does not say which. Rename the shards to "
        "NAME-00001-of-{:05}.gguf and so on.",
        any_shard.string(), count, count);
  }
  const std::string name = model_name_of(any_shard.stem().concat(".gguf"));
  header_ = {};
  files_.clear();
  for (int64_t shard = 0; shard < count; ++shard) {
    const Path path = any_shard.parent_path() / fmt::format("{}-{:05}-of-{:05}{}", name, shard + 1,
                                                            count, any_shard.extension().string());
    if (!std::filesystem::exists(path)) {
      throw Error("shard {} of {} is missing: {}. Download it into the same folder.", shard + 1,
                  count, path.string());
    }
    GgufHeader header = map_file(path);
    if (header.metadata.integer("split.no") != shard ||
        header.metadata.integer("split.count") != count) {
      throw Error("{} is not shard {} of {}, as its name says. Download it again.", path.string(),
                  shard + 1, count);
    }
    if (shard == 0) {
      header_ = std::move(header);
    } else {
      header_.tensors.insert(header_.tensors.end(), header.tensors.begin(), header.tensors.end());
    }
  }
  const int64_t found = std::ssize(tensors());
  if (const int64_t expected = metadata().integer("split.tensors.count").value_or(found);
      found != expected) {
    throw Error(
        "the shards of {} hold {} tensors and should hold {}, so they are not all from "
        "one split. Download them again.",
        name, found, expected);
  }
}

const Tensor* GgufModel::find(std::string_view name) const {
  const auto found = index_by_name_.find(name);
  return found == index_by_name_.end() ? nullptr : &tensors()[found->second];
}

const Tensor& GgufModel::require(std::string_view name) const {
  if (const Tensor* tensor = find(name)) return *tensor;
  throw Error("{} lacks the tensor {}. Download or convert it again.", path_.string(), name);
}

void GgufModel::read_through() const {
  constexpr int64_t kStepBytes = 256 * kKibibyte;
  std::vector<uint8_t> buffer(kStepBytes);
  for (const auto& file : files_) {
    const int64_t size = std::ssize(file->bytes());
    for (int64_t offset = 0; offset < size; offset += kStepBytes) {
      throw_if_interrupted();
      file->copy(offset,
                 std::span(buffer).first(static_cast<size_t>(std::min(kStepBytes, size - offset))));
    }
  }
}

int64_t GgufModel::weight_bytes() const {
  int64_t total = 0;
  for (const Tensor& tensor : tensors()) total += tensor.bytes;
  return total;
}

int64_t GgufModel::parameters() const {
  int64_t total = 0;
  for (const Tensor& tensor : tensors()) total += tensor.weights();
  return total;
}

}  // namespace dyno
