#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace dyno {

using Path = std::filesystem::path;

// Owns an open file or socket. Only the code in base/os uses it directly.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~FileDescriptor() { close(); }

  int number() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  void close();

 private:
  int number_ = -1;
};

// Returns nothing, and leaves errno set, if the file cannot be read. Reading stops once it has
// `enough_bytes`, so the result may be a little longer than that.
std::optional<std::string> read_file(const Path& path, int64_t enough_bytes = INT64_MAX);

// Throws an Error that says why `path` cannot be written and what to do. `code` is an errno value.
[[noreturn]] void throw_unwritable(const Path& path, int code);

// Writes all of `bytes`, or throws an Error that names `path`.
void write_all(const FileDescriptor& file, std::string_view bytes, const Path& path);

// A file that appears under its name only when it is complete.
class AtomicFile {
 public:
  explicit AtomicFile(Path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  bool claim_partial(int number);

  Path path_;
  Path partial_path_;
  FileDescriptor file_;
};

void write_file_atomically(const Path& path, std::string_view content);

// Throws unless the file system that will hold `path` has `bytes` free.
void require_disk_space(const Path& path, int64_t bytes);

}  // namespace dyno
