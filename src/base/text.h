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
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// The whole of `text`, less surrounding spaces, as a decimal integer.
std::optional<int64_t> parse_integer(std::string_view text);

// Takes a decimal number such as 2, 0.5 or 1e3 off the front of `text`.
std::optional<double> take_number(std::string_view& text);

// The number on the line "KEY NUMBER" of a kernel's report; 0 when there is none.
int64_t counter_in(std::string_view report, std::string_view key);

// UTF-8 with plain newlines, from UTF-8, UTF-16 or Latin-1, with any line ending or byte order
// mark.
std::string decode_text_file(std::string_view bytes);

// The fewest letters to change, add or drop for `word` to be a part of `text`.
size_t distance_to_part(std::string_view word, std::string_view text);

// The one that takes the fewest changes of letters. `known` must not be empty.
const std::string& nearest_word(std::string_view word, const std::vector<std::string>& known);

// A model file's name without ".gguf" and without a shard number.
std::string model_name_of_file(std::string_view file_name);

// "a", "b", "a" become "a-1", "b", "a-2".
std::vector<std::string> numbered_where_repeated(const std::vector<std::string>& names);

// Splits as a shell would, honouring quotes and backslashes, and expands nothing.
std::vector<std::string> split_words(std::string_view command);

// Quoted if need be, so that a shell takes it as one word and expands nothing.
std::string shell_word(std::string_view word);

// The length of the UTF-8 character that starts with this byte; 1 for a byte that starts none.
size_t utf8_length(char lead);

// The length of `text` without a character that is cut off at its end.
size_t complete_utf8_length(std::string_view text);

// Replaces control characters other than newline, so that text from a file or a child process
// cannot drive the terminal.
std::string printable(std::string_view text);

std::string last_lines(std::string_view text, size_t count);

}  // namespace dyno
