#pragma once

#include <span>
#include <string_view>

#include "base/os/files.h"

namespace dyno {

// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(Path path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const Path& path() const { return path_; }
  std::string_view bytes() const { return {data_, size_}; }

  // Copies without touching the mapping, so that nothing becomes resident in this process.
  void copy(int64_t offset, std::span<uint8_t> destination) const;

  // Takes the file out of this process's resident memory. It can still be read afterwards.
  void release() const;
  // Asks the system to drop a released range from its page cache too.
  void evict(int64_t offset, int64_t bytes) const;

 private:
  Path path_;
  FileDescriptor file_;
  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace dyno
