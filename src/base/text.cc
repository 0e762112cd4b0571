#include "base/text.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "base/error.h"

namespace dyno {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) == 0x80;
}

}  // namespace

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

bool equal_ignoring_case(std::string_view left, std::string_view right) {
  return to_lower(left) == to_lower(right);
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpaces) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (size_t index = 0; index < parts.size(); ++index) {
    if (index > 0) joined += separator;
    joined += parts[index];
  }
  return joined;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (size_t found = text.find(from); found != std::string_view::npos; found = text.find(from)) {
    replaced.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  return replaced.append(text);
}

std::optional<int64_t> parse_integer(std::string_view text) {
  text = trim(text);
  int64_t value = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<double> take_number(std::string_view& text) {
  const std::string digits(text.substr(0, text.find_first_not_of("0123456789.eE+-")));
  char* end = nullptr;
  // strtod depends on the locale, but the program never leaves the C locale.
  const double number = std::strtod(digits.c_str(), &end);
  if (end == digits.c_str() || !std::isfinite(number)) return std::nullopt;
  text.remove_prefix(static_cast<size_t>(end - digits.c_str()));
  return number;
}

int64_t counter_in(std::string_view report, std::string_view key) {
  for (const std::string_view line : split(report, '\n')) {
    if (line.substr(0, line.find(' ')) == key) {
      return parse_integer(line.substr(key.size())).value_or(0);
    }
  }
  return 0;
}

size_t distance_to_part(std::string_view word, std::string_view text) {
  // costs[end] is the edit distance from the word so far to the best substring that ends at `end`.
  std::vector<size_t> costs(text.size() + 1);
  for (const char letter : word) {
    size_t diagonal = costs[0]++;
    for (size_t end = 1; end < costs.size(); ++end) {
      const size_t replaced = diagonal + (letter == text[end - 1] ? 0 : 1);
      diagonal =
          std::exchange(costs[end], std::min({replaced, costs[end] + 1, costs[end - 1] + 1}));
    }
  }
  return *std::min_element(costs.begin(), costs.end());
}

std::vector<std::string> numbered_where_repeated(const std::vector<std::string>& names) {
  std::vector<std::string> numbered;
  for (auto name = names.begin(); name != names.end(); ++name) {
    const bool repeats = std::count(names.begin(), names.end(), *name) > 1;
    numbered.push_back(
        repeats ? fmt::format("{}-{}", *name, std::count(names.begin(), name + 1, *name)) : *name);
  }
  return numbered;
}

bool is_close_to(std::string_view word, std::string_view known) {
  const std::string typed = to_lower(word);
  const std::string wanted = to_lower(known);
  const size_t letters = typed.size() - std::min(typed.size(), typed.find_first_not_of('-'));
  // A single letter is near to anything.
  if (letters < 2) return false;
  const size_t slips = distance_to_part(typed, wanted);
  return slips <= letters / 4 || (wanted.size() > 2 && typed.find(wanted) != std::string::npos) ||
         std::max(slips, distance_to_part(wanted, typed)) <= (letters + 3) / 4 ||
         std::is_permutation(typed.begin(), typed.end(), wanted.begin(), wanted.end());
}

std::optional<std::string> closest_word(std::string_view word,
                                        const std::vector<std::string>& known) {
  const std::string typed = to_lower(word);
  std::optional<std::string> closest;
  size_t least = SIZE_MAX;
  for (const std::string& other : known) {
    const size_t distance =
        distance_to_part(typed, to_lower(other)) * 2 + distance_to_part(to_lower(other), typed);
    if (distance >= least || !is_close_to(typed, other)) continue;
    closest = other;
    least = distance;
  }
  return closest;
}

std::optional<int64_t> parse_scaled_count(std::string_view text) {
  text = trim(text);
  const int64_t unit = text.ends_with('k') || text.ends_with('K') ? 1024 : 1;
  const int64_t count =
      parse_integer(text.substr(0, text.size() - (unit > 1 ? 1 : 0))).value_or(-1);
  return count < 0 || count > INT64_MAX / unit ? std::nullopt : std::optional(count * unit);
}

// A character's bytes are never fewer than its columns, so counting them is safe.
std::string wrap_at_words(std::string_view line, size_t width, size_t indent) {
  if (width == 0 || line.size() <= width) return std::string(line);
  std::string text;
  size_t line_start = 0;
  for (size_t start = 0; start < line.size();) {
    const std::string_view rest = line.substr(start);
    size_t length = rest.find(' ');
    if (rest.starts_with("'llm-dyno ")) length = rest.find(' ', rest.find('\'', 1));
    if (rest.starts_with("llm-dyno ") && text.ends_with(':')) length = rest.size();
    const std::string_view word = rest.substr(0, length);
    if (start > 0 && text.size() - line_start + 1 + word.size() > width) {
      line_start = text.size() + 1;
      text.append("\n").append(indent, ' ');
    } else if (start > 0) {
      text += ' ';
    }
    text += word;
    start += word.size() + 1;
  }
  return text;
}

std::string model_name_of_file(std::string_view file_name) {
  constexpr std::string_view kShardForm = "-00000-of-00000";
  if (to_lower(file_name).ends_with(".gguf")) file_name.remove_suffix(5);
  const auto fits = [](char form, char letter) {
    return form == '0' ? letter >= '0' && letter <= '9' : form == letter;
  };
  const bool is_shard =
      file_name.size() >= kShardForm.size() &&
      std::equal(kShardForm.rbegin(), kShardForm.rend(), file_name.rbegin(), fits);
  return std::string(file_name.substr(0, file_name.size() - (is_shard ? kShardForm.size() : 0)));
}

std::vector<std::string> split_words(std::string_view command) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t index = 0; index < command.size(); ++index) {
    const char letter = command[index];
    if (quote == 0 && kSpaces.find(letter) != std::string_view::npos) {
      in_word = false;
      continue;
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    const bool escapes =
        letter == '\\' && index + 1 < command.size() &&
        (quote == 0 || (quote == '"' && std::string_view("\"\\$`").find(command[index + 1]) !=
                                            std::string_view::npos));
    if (escapes) {
      words.back() += command[++index];
    } else if (quote == 0 && (letter == '"' || letter == '\'')) {
      quote = letter;
    } else if (quote != 0 && letter == quote) {
      quote = 0;
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) throw UsageError("the quote {} is never closed in: {}", quote, command);
  return words;
}

std::string shell_word(std::string_view word) {
  const bool is_plain = std::all_of(word.begin(), word.end(), [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("@%+:,./_-=").find(static_cast<char>(letter)) != std::string_view::npos;
  });
  if (is_plain && !word.empty() && !word.starts_with('=')) return std::string(word);
  return "'" + replace_all(word, "'", R"('"'"')") + "'";
}

size_t utf8_length(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  if (byte < 0xc0 || byte >= 0xf8) return 1;
  if (byte < 0xe0) return 2;
  return byte < 0xf0 ? 3 : 4;
}

size_t complete_utf8_length(std::string_view text) {
  for (size_t back = 1; back <= std::min<size_t>(3, text.size()); ++back) {
    const char byte = text[text.size() - back];
    if (!is_continuation(byte)) return utf8_length(byte) > back ? text.size() - back : text.size();
  }
  return text.size();
}

std::string printable(std::string_view text) {
  std::string clean;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte == '\r') continue;
    if (byte >= 0x80 && byte < 0xa0 && clean.ends_with('\xc2')) {
      clean.back() = '?';  // U+0080 to U+009F are controls too.
    } else if (byte == '\t') {
      clean += ' ';
    } else {
      clean += (byte < 0x20 && byte != '\n') || byte == 0x7f ? '?' : letter;
    }
  }
  return clean;
}

std::string last_lines(std::string_view text, size_t count) {
  const std::vector<std::string_view> lines = split(trim(text), '\n');
  const auto kept = static_cast<std::ptrdiff_t>(std::min(count, lines.size()));
  return join({lines.end() - kept, lines.end()}, "\n");
}

}  // namespace dyno
