#pragma once

#include <algorithm>
#include <string>
#include <string_view>

// Other tools' output as text, whichever way it was saved, quoted or pasted.
namespace dyno {

// Decodes a file, and undoes what terminals, web pages and replies add to it: colour codes,
// typographic spaces and bars, and the '>' before each quoted line.
std::string plain_text(std::string_view bytes);

// Removes the first line from `text`, and returns it without its newline.
inline std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Whether `text` holds any of the parts, which are separated by bars.
bool mentions_any(std::string_view text, std::string_view parts);

// Returns what follows the first `mark`. It is empty if there is no such mark.
std::string_view text_after(std::string_view text, std::string_view mark);

// Returns what stands between two marks. It is empty if either is missing.
std::string_view text_between(std::string_view text, std::string_view opening,
                              std::string_view closing);

// Returns the start of a line, short enough for a message.
std::string_view excerpt_of(std::string_view line, size_t max_bytes = 200);

// Returns the model's name from a Unix or Windows path.
std::string model_name_of_path(std::string_view path);

}  // namespace dyno
