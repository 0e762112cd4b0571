#include "base/os/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"

namespace dyno {

MappedFile::MappedFile(Path path)
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (!file_.is_open() || fstat(file_.number(), &status) != 0) {
    throw Error("cannot open {}: {}", path_.string(), describe_errno(errno));
  }
  if (!S_ISREG(status.st_mode)) throw Error("{} is not a regular file", path_.string());
  if (status.st_size == 0) return;
  size_ = static_cast<size_t>(status.st_size);
  void* address = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file_.number(), 0);
  if (address == MAP_FAILED) {
    throw Error("cannot map {} into memory: {}", path_.string(), describe_errno(errno));
  }
  data_ = static_cast<char*>(address);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::copy(int64_t offset, std::span<uint8_t> destination) const {
  while (!destination.empty()) {
    const ssize_t count = pread(file_.number(), destination.data(), destination.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) throw Error("cannot read {}: it changed while in use", path_.string());
    destination = destination.subspan(static_cast<size_t>(count));
    offset += count;
  }
}

void MappedFile::release() const {
  madvise(data_, size_, MADV_DONTNEED);
}

void MappedFile::evict([[maybe_unused]] int64_t offset, [[maybe_unused]] int64_t bytes) const {
#ifdef POSIX_FADV_DONTNEED
  posix_fadvise(file_.number(), offset, bytes, POSIX_FADV_DONTNEED);
#endif
}

}  // namespace dyno
