#include "base/os/encodings.h"

#include <iconv.h>

#include <array>
#include <cerrno>
#include <cstdint>

#include "base/error.h"

namespace dyno {
namespace {

class Utf8Converter {
 public:
  explicit Utf8Converter(const char* encoding) : handle_(iconv_open("UTF-8", encoding)) {
    if (reinterpret_cast<intptr_t>(handle_) == -1) {
      throw Error("this system cannot read {} text: {}. Save the file as UTF-8.", encoding,
                  describe_errno(errno));
    }
  }
  Utf8Converter(const Utf8Converter&) = delete;
  Utf8Converter& operator=(const Utf8Converter&) = delete;
  ~Utf8Converter() { iconv_close(handle_); }

  // Converts `bytes` as far as they are valid, and removes that part from them. `take` receives
  // the UTF-8 in pieces. Returns 0 at the end, EILSEQ at an invalid character and EINVAL at one
  // that is cut off.
  template <class Take>
  int convert(std::string_view& bytes, Take take) {
    int failure = E2BIG;
    while (failure == E2BIG && !bytes.empty()) {
      char* input = const_cast<char*>(bytes.data());  // iconv does not write to its input.
      size_t input_left = bytes.size();
      char* output = buffer_.data();
      size_t output_left = buffer_.size();
      const bool stopped = iconv(handle_, &input, &input_left, &output, &output_left) == SIZE_MAX;
      failure = stopped ? errno : 0;
      bytes.remove_prefix(bytes.size() - input_left);
      take(std::string_view(buffer_.data(), output));
    }
    return bytes.empty() ? 0 : failure;
  }

 private:
  iconv_t handle_;
  std::array<char, 65536> buffer_{};
};

}  // namespace

bool is_valid_utf8(std::string_view bytes) {
  return Utf8Converter("UTF-8").convert(bytes, [](std::string_view /*piece*/) {}) == 0;
}

std::string utf8_from_latin1(std::string_view bytes) {
  std::string text;
  Utf8Converter("ISO-8859-1").convert(bytes, [&](std::string_view piece) { text += piece; });
  return text;
}

std::string utf8_from_utf16(std::string_view bytes, std::endian byte_order) {
  Utf8Converter converter(byte_order == std::endian::big ? "UTF-16BE" : "UTF-16LE");
  std::string text;
  while (converter.convert(bytes, [&](std::string_view piece) { text += piece; }) == EILSEQ) {
    text += "\xef\xbf\xbd";
    bytes.remove_prefix(2);
  }
  return text;
}

}  // namespace dyno
