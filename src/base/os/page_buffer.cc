#include "base/os/page_buffer.h"

#include <sys/mman.h>

#include <cerrno>

#include "base/error.h"
#include "base/os/system.h"
#include "base/units.h"

namespace dyno {

PageBuffer::PageBuffer(int64_t bytes) : size_(bytes) {
  if (bytes == 0) return;
  void* address = mmap(nullptr, static_cast<size_t>(bytes), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    throw Error("cannot allocate {}: {}", format_bytes(bytes), describe_errno(errno));
  }
  prefer_huge_pages(address, bytes);
  data_ = static_cast<uint8_t*>(address);
}

PageBuffer& PageBuffer::operator=(PageBuffer&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

PageBuffer::~PageBuffer() {
  if (data_ != nullptr) munmap(data_, static_cast<size_t>(size_));
}

}  // namespace dyno
