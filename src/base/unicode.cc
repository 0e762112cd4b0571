#include "base/unicode.h"

#include <utf8proc.h>

namespace dyno {

size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &point);
    width += length > 0 ? utf8proc_charwidth(point) : 1;
    text.remove_prefix(length > 0 ? length : 1);
  }
  return width;
}

}  // namespace dyno
