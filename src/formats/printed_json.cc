#include "formats/printed_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.h"

namespace dyno {
namespace {

// Tells the syntax of JSON from the text of its strings. No string of JSON spans lines, so a
// quotation mark in a log line or in prose misleads it only up to the end of that line.
class StringTracker {
 public:
  // Whether this letter is outside any string.
  bool is_syntax(char letter) {
    const bool was_in_string = in_string_;
    if (std::exchange(is_escaped_, false) && letter != '\n') return false;
    is_escaped_ = in_string_ && letter == '\\';
    in_string_ = in_string_ ? letter != '"' && letter != '\n' : letter == '"';
    return !was_in_string && !in_string_;
  }

 private:
  bool in_string_ = false;
  bool is_escaped_ = false;
};

size_t non_number_length(std::string_view text) {
  for (const std::string_view word :
       {"-nan(ind)", "-nan", "nan", "NaN", "-Infinity", "Infinity", "-inf", "inf"}) {
    if (text.starts_with(word)) return word.size();
  }
  return 0;
}

}  // namespace

Json parse_printed_json(std::string_view text) {
  if (Json json = parse_json(text); !json.is_discarded()) return json;
  std::string repaired;
  StringTracker strings;
  while (!text.empty()) {
    const size_t length = strings.is_syntax(text[0]) ? non_number_length(text) : 0;
    repaired += length > 0 ? "null" : text.substr(0, 1);
    text.remove_prefix(std::max<size_t>(1, length));
  }
  return parse_json(repaired);
}

std::vector<std::string_view> flat_json_objects(std::string_view text) {
  std::vector<std::string_view> objects;
  size_t start = std::string_view::npos;
  StringTracker strings;
  for (size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    if (start != std::string_view::npos && !strings.is_syntax(letter)) continue;
    if (letter == '{') {
      start = index;
    } else if (letter == '}' && start != std::string_view::npos) {
      objects.push_back(text.substr(start, index + 1 - start));
      start = std::string_view::npos;
    }
  }
  return objects;
}

std::vector<std::string_view> json_documents(std::string_view text) {
  std::vector<std::string_view> documents;
  size_t start = 0;
  size_t depth = 0;
  StringTracker strings;
  for (size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    if (depth > 0 && !strings.is_syntax(letter)) continue;
    if (letter == '{' && depth++ == 0) start = index;
    if (letter == '}' && depth > 0) {
      --depth;
      if (depth == 0) documents.push_back(text.substr(start, index + 1 - start));
    }
  }
  if (depth > 0) documents.push_back(text.substr(start));
  return documents;
}

std::string as_cell(const Json& value) {
  return value.is_string() ? value.get<std::string>() : to_text(value);
}

std::vector<double> samples_in(const Json& array) {
  std::vector<double> samples;
  for (const Json& sample : array) {
    const Json number = sample.is_string() ? parse_json(sample.get<std::string>()) : sample;
    samples.push_back(number.is_number() ? number.get<double>() : 0);
  }
  return samples;
}

}  // namespace dyno
