#pragma once

#include <bit>
#include <string>
#include <string_view>

// Conversions to UTF-8, done by the system's iconv.
namespace dyno {

// Overlong forms, surrogates and a character that is cut off at the end are all invalid.
bool is_valid_utf8(std::string_view bytes);

std::string utf8_from_latin1(std::string_view bytes);

// An unpaired surrogate becomes U+FFFD, and a character that is cut off at the end is dropped.
std::string utf8_from_utf16(std::string_view bytes, std::endian byte_order);

}  // namespace dyno
