#pragma once

#include <cstdint>
#include <string_view>

#include "base/os/file_lock.h"
#include "base/os/files.h"

namespace dyno {

// A file that is written in place and without buffering, such as a log that others read while it
// grows. Every failure throws an Error that names the file.
class OutputFile {
 public:
  // What happens to the content of a file that exists already.
  enum class Mode : uint8_t { kTruncate, kAppend };

  OutputFile(Path path, Mode mode);

  // Adds `bytes` to the end of the file.
  void write(std::string_view bytes) const;

  int64_t size() const;
  void truncate(int64_t bytes) const;
  void flush_to_disk() const;

  // Tries for an exclusive lock, which is held until this object is destroyed.
  LockAttempt try_lock() const { return try_lock_file(file_, LockKind::kExclusive); }

  const FileDescriptor& descriptor() const { return file_; }

 private:
  Path path_;
  FileDescriptor file_;
};

// Creates one folder that only its owner can open. An existing folder keeps its permissions. A
// failure is ignored, and shows when the folder is used.
void create_private_folder(const Path& folder);

}  // namespace dyno
