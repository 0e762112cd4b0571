// Text as editors save it.
#include "base/text.h"

namespace dyno {
namespace {

void append_utf8(uint32_t point, std::string& text) {
  if (point < 0x80) return text.push_back(static_cast<char>(point));
  int following = 1;
  while (point >= 0x40U << (5 * following)) ++following;
  text.push_back(static_cast<char>(0xff80U >> following | point >> (6 * following)));
  while (following-- > 0) {
    text.push_back(static_cast<char>(0x80U | (point >> (6 * following) & 0x3fU)));
  }
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t index) {
    return uint32_t{static_cast<uint8_t>(bytes[index + (big_endian ? 0 : 1)])} << 8 |
           static_cast<uint8_t>(bytes[index + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (size_t index = 0; index + 1 < bytes.size(); index += 2) {
    uint32_t point = unit(index);
    if (point >> 10 == 0x36 && index + 3 < bytes.size()) {  // The first of a surrogate pair.
      index += 2;
      point = 0x10000 + ((point & 0x3ffU) << 10 | (unit(index) & 0x3ffU));
    }
    append_utf8(point, text);
  }
  return text;
}

bool is_utf8(std::string_view text) {
  for (size_t index = 0; index < text.size();) {
    const size_t end = index + utf8_length(text[index]);
    if (end > text.size() || (end == index + 1 && static_cast<uint8_t>(text[index]) >= 0x80)) {
      return false;
    }
    for (++index; index < end; ++index) {
      if ((static_cast<uint8_t>(text[index]) & 0xc0) != 0x80) return false;
    }
  }
  return true;
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    return from_utf16(bytes, bytes.front() == '\xfe');
  }
  if (is_utf8(bytes)) return std::string(bytes);
  std::string text;
  for (const char byte : bytes) append_utf8(static_cast<uint8_t>(byte), text);
  return text;
}

}  // namespace

std::string decode_text_file(std::string_view bytes) {
  const std::string text = to_utf8(bytes);
  std::string clean;
  for (size_t index = text.starts_with("\xef\xbb\xbf") ? 3 : 0; index < text.size(); ++index) {
    if (text[index] != '\r') {
      clean += text[index];
    } else if (text[index + 1] != '\n') {
      clean += '\n';
    }
  }
  return clean;
}

}  // namespace dyno
