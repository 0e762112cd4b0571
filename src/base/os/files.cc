#include "base/os/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/os/file_lock.h"
#include "base/units.h"

namespace dyno {

void FileDescriptor::close() {
  if (is_open()) ::close(std::exchange(number_, -1));
}

std::optional<std::string> read_file(const Path& path, int64_t enough_bytes) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) return std::nullopt;
  std::string content;
  std::array<char, 65536> buffer{};
  while (std::ssize(content) < enough_bytes) {
    const ssize_t count = read(file.number(), buffer.data(), buffer.size());
    if (count == 0) return content;
    if (count > 0) content.append(buffer.data(), static_cast<size_t>(count));
    if (count < 0 && errno != EINTR) return std::nullopt;
  }
  return content;
}

void throw_unwritable(const Path& path, int code) {
  const bool is_full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  throw Error("cannot write {}: {}. {} (LLM_DYNO_HOME moves llm-dyno's own files)", path.string(),
              describe_errno(code),
              is_full ? "Free some space, or use another disk" : "Use another place");
}

// A writer keeps its partial file locked. An unlocked one was left by a killed writer, and is taken
// over so that such files never pile up. Returns false if this number is in use.
bool AtomicFile::claim_partial(int number) {
  partial_path_ = fmt::format("{}.partial-{}", path_.string(), number);
  constexpr int kFlags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  FileDescriptor file(open(partial_path_.c_str(), kFlags | O_EXCL, 0666));
  const bool is_new = file.is_open();
  if (!is_new) file = FileDescriptor(open(partial_path_.c_str(), kFlags, 0666));
  if (!file.is_open()) {
    const int code = errno;
    struct stat named {};
    if (lstat(partial_path_.c_str(), &named) == 0) return false;  // Another user owns that name.
    throw_unwritable(path_, code);
  }
  const LockAttempt attempt = try_lock_file(file, LockKind::kExclusive);
  // On a file system without locks, a file that was already there may have a live writer.
  const bool is_ours =
      attempt == LockAttempt::kUnsupported ? is_new : attempt == LockAttempt::kTaken;
  if (!is_ours || !still_names(partial_path_, file)) return false;
  if (ftruncate(file.number(), 0) != 0) throw_unwritable(path_, errno);
  file_ = std::move(file);
  return true;
}

AtomicFile::AtomicFile(Path path) : path_(std::move(path)) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path_, ignored);
  if (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status)) {
    throw Error("cannot write {}: it is a folder or a device. Name a file.", path_.string());
  }
  std::error_code no_folder;
  if (path_.has_parent_path()) create_folders(path_.parent_path(), no_folder);
  if (no_folder) throw_unwritable(path_, no_folder.value());
  int number = 0;
  while (!claim_partial(number)) ++number;
  keep_private(partial_path_);
}

AtomicFile::~AtomicFile() {
  if (file_.is_open()) unlink(partial_path_.c_str());
}

void write_all(const FileDescriptor& file, std::string_view bytes, const Path& path) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.number(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw_unwritable(path, errno);
    if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void AtomicFile::write(std::string_view bytes) {
  write_all(file_, bytes, path_);
}

void AtomicFile::commit() {
  if (fsync(file_.number()) != 0 || rename(partial_path_.c_str(), path_.c_str()) != 0) {
    throw_unwritable(path_, errno);
  }
  file_.close();
}

void write_file_atomically(const Path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

void require_disk_space(const Path& path, int64_t bytes) {
  std::error_code failure;
  Path folder = std::filesystem::absolute(path).parent_path();
  while (!std::filesystem::exists(folder, failure) && folder.has_relative_path()) {
    folder = folder.parent_path();
  }
  const auto free_bytes = static_cast<int64_t>(std::filesystem::space(folder, failure).available);
  if (!failure && free_bytes < bytes) {
    throw Error("{} needs {} of disk space and {} has {} free. Free some, or use another disk.",
                path.filename().string(), format_bytes(bytes), folder.string(),
                format_bytes(free_bytes));
  }
}

}  // namespace dyno
