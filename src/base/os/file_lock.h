#pragma once

#include <cstdint>
#include <optional>
#include <system_error>

#include "base/os/files.h"

namespace dyno {

enum class LockKind : uint8_t { kShared, kExclusive };

enum class LockAttempt : uint8_t {
  kTaken,
  kHeldElsewhere,
  kUnsupported,  // The file is not open, or its file system has no locks.
};

// An advisory lock on a file or a folder. It is released with this object, or when the process
// dies. Two objects exclude each other even within one process.
//
// The first three functions only open the path, and never throw: check is_open(), and then call
// try_lock() or lock().
class FileLock {
 public:
  FileLock() = default;

  // Opens a file or a folder that must exist already.
  static FileLock on_existing(const Path& path);

  // Opens a lock file, and creates it if it is missing.
  static FileLock on_lock_file(const Path& path);

  // Opens or creates a lock file that every user can lock. A symbolic link is refused, because
  // the file lies in a folder that anyone can write to.
  static FileLock on_public_lock_file(const Path& path);

  // Locks `path` exclusively if nobody holds it, so that it can be removed safely. The result is
  // closed if the path is in use, is a symbolic link or cannot be locked.
  static FileLock take_if_unused(const Path& path);

  bool is_open() const { return file_.is_open(); }
  const std::error_code& open_failure() const { return open_failure_; }

  LockAttempt try_lock(LockKind kind) const;

  // Waits for the lock without a deadline. Returns at once where locks are unsupported.
  void lock(LockKind kind) const;

  // The holder calls the first, so that the second can give its process id to those who wait.
  void sign() const;
  std::optional<int> signer() const;

  // Passes the lock on to the program that will replace this process.
  void keep_after_exec() const;

  void release() { file_.close(); }

 private:
  // Takes the result of open(), and records errno if that failed.
  explicit FileLock(int descriptor);

  std::error_code open_failure_;
  FileDescriptor file_;
};

LockAttempt try_lock_file(const FileDescriptor& file, LockKind kind);

// Whether `path` still names `file`, which another process may have renamed since it was opened.
bool still_names(const Path& path, const FileDescriptor& file);

// The temporary folder that all users share. Unlike TMPDIR, it does not differ by user or by job.
Path shared_temporary_folder();

}  // namespace dyno
