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

// Parses the whole of `text`, less surrounding spaces, as a decimal integer.
std::optional<int64_t> parse_integer(std::string_view text);

// Parses a whole number that is not negative. A "k" after it stands for 1024, as in "32k".
std::optional<int64_t> parse_scaled_count(std::string_view text);

// Takes a decimal number such as 2, 0.5 or 1e3 off the front of `text`.
std::optional<double> take_number(std::string_view& text);

// Returns the number on the line "KEY NUMBER" of a file such as /proc/vmstat, or 0 if there is
// none.
int64_t counter_in(std::string_view report, std::string_view key);

// Converts a file in UTF-8, UTF-16 or Latin-1, with any line endings, to UTF-8 with plain newlines
// and no byte order mark.
std::string decode_text_file(std::string_view bytes);

// Returns the edit distance from `word` to the nearest substring of `text`.
size_t distance_to_part(std::string_view word, std::string_view text);

// Whether `word` could be a slip for `known`, or for a part of it, in any case.
bool is_close_to(std::string_view word, std::string_view known);

// Returns the known word that `word` is most likely a slip for, if any is close.
std::optional<std::string> closest_word(std::string_view word,
                                        const std::vector<std::string>& known);

// Breaks a line at its spaces so that it fits `width`, unless that is 0. Later lines are indented.
// A long word is never broken, and nor is a command of ours, so that it can be copied.
std::string wrap_at_words(std::string_view line, size_t width, size_t indent = 2);

// Returns a model file's name without ".gguf" and without a shard number.
std::string model_name_of_file(std::string_view file_name);

// Numbers the names that occur more than once: "a", "b", "a" become "a-1", "b", "a-2".
std::vector<std::string> numbered_where_repeated(const std::vector<std::string>& names);

// Splits as a shell would, honouring quotes and backslashes, and expands nothing.
std::vector<std::string> split_words(std::string_view command);

// Quotes a word if need be, so that a shell takes it as one word and expands nothing.
std::string shell_word(std::string_view word);

// Returns the length of the UTF-8 character that starts with this byte, or 1 if none does.
size_t utf8_length(char lead);

// Returns the length of `text` without a character that is cut off at its end.
size_t complete_utf8_length(std::string_view text);

// Replaces control characters other than newline, so that text from a file or a child process
// cannot drive the terminal.
std::string printable(std::string_view text);

std::string last_lines(std::string_view text, size_t count);

}  // namespace dyno
