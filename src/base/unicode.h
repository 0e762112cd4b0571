#pragma once

#include <cstddef>
#include <string_view>

namespace dyno {

// The number of terminal columns that a line of UTF-8 occupies: two for a CJK character or an
// emoji, and none for a combining mark. An invalid byte counts as one, as terminals show U+FFFD.
size_t display_width(std::string_view text);

}  // namespace dyno
