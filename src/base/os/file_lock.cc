#include "base/os/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>

namespace dyno {
namespace {

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
constexpr int kUntrustedPathFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

int flock_operation(LockKind kind) {
  return kind == LockKind::kShared ? LOCK_SH : LOCK_EX;
}

}  // namespace

FileLock::FileLock(int descriptor)
    : open_failure_(descriptor < 0 ? errno : 0, std::generic_category()), file_(descriptor) {}

FileLock FileLock::on_existing(const Path& path) {
  return FileLock(open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

FileLock FileLock::on_lock_file(const Path& path) {
  return FileLock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
}

FileLock FileLock::on_public_lock_file(const Path& path) {
  // In a sticky folder, O_CREAT is refused on another user's file even though it exists.
  FileLock existing(open(path.c_str(), kUntrustedPathFlags));
  if (existing.is_open()) return existing;
  FileLock created(open(path.c_str(), kUntrustedPathFlags | O_CREAT, 0444));
  // The umask may have taken away other users' permission to read.
  if (created.is_open()) fchmod(created.file_.number(), 0444);
  return created;
}

FileLock FileLock::take_if_unused(const Path& path) {
  FileLock lock(open(path.c_str(), kUntrustedPathFlags));
  if (lock.try_lock(LockKind::kExclusive) != LockAttempt::kTaken ||
      !still_names(path, lock.file_)) {
    lock.release();
  }
  return lock;
}

// flock() does not tell who holds a lock, but a record lock does, and needs no right to write.
void FileLock::sign() const {
  struct flock record {};
  record.l_type = F_RDLCK;
  fcntl(file_.number(), F_SETLK, &record);
}

std::optional<int> FileLock::signer() const {
  struct flock record {};
  record.l_type = F_WRLCK;
  const bool is_known =
      fcntl(file_.number(), F_GETLK, &record) == 0 && record.l_type != F_UNLCK && record.l_pid > 0;
  return is_known ? std::optional<int>(record.l_pid) : std::nullopt;
}

void FileLock::keep_after_exec() const {
  if (is_open()) fcntl(file_.number(), F_SETFD, 0);
}

LockAttempt FileLock::try_lock(LockKind kind) const {
  return try_lock_file(file_, kind);
}

void FileLock::lock(LockKind kind) const {
  while (flock(file_.number(), flock_operation(kind)) != 0 && errno == EINTR) {
  }
}

LockAttempt try_lock_file(const FileDescriptor& file, LockKind kind) {
  if (flock(file.number(), flock_operation(kind) | LOCK_NB) == 0) return LockAttempt::kTaken;
  return errno == EWOULDBLOCK ? LockAttempt::kHeldElsewhere : LockAttempt::kUnsupported;
}

bool still_names(const Path& path, const FileDescriptor& file) {
  struct stat opened {};
  struct stat named {};
  return fstat(file.number(), &opened) == 0 && lstat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

Path shared_temporary_folder() {
  return "/tmp";
}

}  // namespace dyno
