#pragma once

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <vector>

#include "base/os/mapped_file.h"
#include "model/gguf/gguf_header.h"
#include "model/gguf/gguf_writer.h"

namespace dyno {

// The first bytes of a file, which are enough to hold its header.
struct FileStart {
  std::string name;
  std::string bytes;
  int64_t file_bytes = 0;
};

// A memory-mapped model: one file, or all the shards of a split one.
class GgufModel {
 public:
  // `path` may name any shard.
  explicit GgufModel(const Path& path);

  // Reads the header of the file that `writer` would write at `path`. Its tensors have no data.
  GgufModel(const GgufWriter& writer, const Path& path);

  // Reads each shard's header, in order. These tensors have no data either.
  explicit GgufModel(std::vector<FileStart> shards);

  GgufModel(const GgufModel&) = delete;
  GgufModel& operator=(const GgufModel&) = delete;

  // Returns the path of the first shard, which is the one that llama.cpp must be given.
  const Path& path() const { return path_; }
  int version() const { return header_.version; }
  const Metadata& metadata() const { return header_.metadata; }

  int64_t shard_count() const { return std::max<int64_t>(1, std::ssize(files_)); }
  const std::vector<Tensor>& tensors() const { return header_.tensors; }
  const Tensor* find(std::string_view name) const;
  // Throws Error if the model lacks the tensor.
  const Tensor& require(std::string_view name) const;

  int64_t weight_bytes() const;
  int64_t parameters() const;

  // Brings every shard into the system's page cache.
  void read_through() const;

 private:
  GgufHeader map_file(const Path& path);
  void map_shards(const Path& any_shard, int64_t count);
  void index_tensors();

  Path path_;
  std::vector<FileStart> starts_;
  std::vector<std::unique_ptr<MappedFile>> files_;
  GgufHeader header_;
  std::unordered_map<std::string_view, size_t> index_by_name_;
};

// Dequantizes a whole tensor in one of kWeightTypes, without making its file resident.
std::vector<float> read_floats(const Tensor& tensor);

// Whether this names a .gguf file that is not a projector, importance matrix or bare vocabulary.
bool is_model_file_name(const Path& path);

// Returns the file's name without ".gguf" and without a shard number.
std::string model_name_of(const Path& path);

}  // namespace dyno
