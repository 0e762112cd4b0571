#include "formats/plain_text.h"

#include "base/text.h"

namespace dyno {
namespace {

constexpr std::pair<std::string_view, std::string_view> kPlainSpellings[] = {
    {"\u00a0", " "}, {"\u2007", " "}, {"\u2009", " "}, {"\u202f", " "}, {"&nbsp;", " "},
    {"\u200b", ""},  {"\u2502", "|"}, {"\u2503", "|"}, {"\uff5c", "|"}};

std::string without_colours(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (size_t escape = 0; (escape = text.find("\x1b[")) != std::string_view::npos;) {
    plain += text.substr(0, escape);
    const size_t last = text.find_first_not_of("0123456789;:?", escape + 2);
    text.remove_prefix(last == std::string_view::npos ? text.size() : last + 1);
  }
  return plain.append(text);
}

// Each level of quoting is a '>' and one space, so the line keeps its own indentation.
std::string_view without_quote_marks(std::string_view line) {
  while (true) {
    const std::string_view start =
        line.substr(std::min(line.size(), line.find_first_not_of(" \t")));
    if (!start.starts_with('>') && !start.starts_with("&gt;")) return line;
    line = start.substr(start.starts_with('>') ? 1 : 4);
    if (line.starts_with(' ')) line.remove_prefix(1);
  }
}

}  // namespace

std::string plain_text(std::string_view bytes) {
  std::string text = without_colours(decode_text_file(bytes));
  for (const auto& [typographic, plain] : kPlainSpellings) {
    if (mentions(text, typographic)) text = replace_all(text, typographic, plain);
  }
  if (!mentions_any(text, ">|&gt;")) return text;
  std::string unquoted;
  unquoted.reserve(text.size() + 1);
  for (std::string_view rest = text; !rest.empty();) {
    unquoted.append(without_quote_marks(take_line(rest))).push_back('\n');
  }
  return unquoted;
}

bool mentions_any(std::string_view text, std::string_view parts) {
  while (!parts.empty()) {
    const std::string_view part = parts.substr(0, parts.find('|'));
    if (mentions(text, part)) return true;
    parts.remove_prefix(std::min(parts.size(), part.size() + 1));
  }
  return false;
}

std::string_view text_after(std::string_view text, std::string_view mark) {
  const size_t start = text.find(mark);
  return start == std::string_view::npos ? std::string_view() : text.substr(start + mark.size());
}

std::string_view text_between(std::string_view text, std::string_view opening,
                              std::string_view closing) {
  text = text_after(text, opening);
  const size_t end = text.find(closing);
  return end == std::string_view::npos ? std::string_view() : text.substr(0, end);
}

std::string_view excerpt_of(std::string_view line, size_t max_bytes) {
  line = trim(line).substr(0, max_bytes);
  return line.substr(0, complete_utf8_length(line));
}

std::string model_name_of_path(std::string_view path) {
  return model_name_of_file(path.substr(path.find_last_of("/\\") + 1));
}

}  // namespace dyno
