// Decodes text files in the encodings that editors and shells save them in.
#include "base/os/encodings.h"
#include "base/text.h"

namespace dyno {
namespace {

// UTF-16 is known by its byte order mark. Anything else that is not UTF-8 is taken as Latin-1.
std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return utf8_from_utf16(bytes, std::endian::little);
  if (bytes.starts_with("\xfe\xff")) return utf8_from_utf16(bytes, std::endian::big);
  return is_valid_utf8(bytes) ? std::string(bytes) : utf8_from_latin1(bytes);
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
