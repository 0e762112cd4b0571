#pragma once

#include <cstdint>
#include <utility>

namespace dyno {

// A buffer of zeroed memory that is mapped directly, on huge pages where the system has them. Pages
// that are never touched cost nothing.
class PageBuffer {
 public:
  PageBuffer() = default;
  explicit PageBuffer(int64_t bytes);
  PageBuffer(PageBuffer&& other) noexcept { *this = std::move(other); }
  PageBuffer& operator=(PageBuffer&& other) noexcept;
  ~PageBuffer();

  int64_t size() const { return size_; }
  uint8_t* bytes() const { return data_; }
  float* floats() const { return reinterpret_cast<float*>(data_); }

  // Grows to at least `bytes`; the content is lost when it does.
  void reserve(int64_t bytes) {
    if (bytes > size_) *this = PageBuffer(bytes);
  }

 private:
  uint8_t* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace dyno
