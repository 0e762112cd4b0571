#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dyno {

std::string to_lower(std::string_view text);
bool equal_ignoring_case(std::string_view left, std::string_view right);
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// The whole of `text`, less surrounding spaces, as a decimal integer.
std::optional<int64_t> parse_integer(std::string_view text);

// Splits as a shell would, honouring quotes and backslashes, and expands nothing.
std::vector<std::string> split_words(std::string_view command);

// The length of the UTF-8 character that starts with this byte; 1 for a byte that starts none.
size_t utf8_length(char lead);

// The length of `text` without a character that is cut off at its end.
size_t complete_utf8_length(std::string_view text);

// Replaces control characters other than newline, so that text from a file or a child process
// cannot drive the terminal.
std::string printable(std::string_view text);

std::string last_lines(std::string_view text, size_t count);

}  // namespace dyno
