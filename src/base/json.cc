#include "base/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

namespace dyno {
namespace {

constexpr size_t kDepthLimit = 64;
// An object that keeps its keys in order compares each new one with all before it.
constexpr int64_t kMostOrderedKeys = 256;

struct JsonShape {
  bool is_too_deep = false;
  int64_t most_keys = 0;  // Of one object.
};

// Of as much of the text as could be JSON.
JsonShape shape_of_json(std::string_view text) {
  constexpr std::string_view kOtherLetters = " \t\r\n,0123456789+-.Etruefalsn\xef\xbb\xbf";
  JsonShape shape;
  std::vector<int64_t> keys{0};  // Of each open level.
  bool in_string = false;
  for (size_t index = 0; index < text.size() && !keys.empty() && !shape.is_too_deep; ++index) {
    const char letter = text[index];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (letter == '\\') ++index;
    } else if (letter == '[' || letter == '{') {
      shape.is_too_deep = keys.size() > kDepthLimit;
      keys.push_back(0);
    } else if (letter == ']' || letter == '}') {
      keys.pop_back();
    } else if (letter == ':') {
      shape.most_keys = std::max(shape.most_keys, ++keys.back());
    } else if (kOtherLetters.find(letter) == std::string_view::npos) {
      break;
    }
  }
  return shape;
}

}  // namespace

bool is_json_too_deep(std::string_view text) {
  return shape_of_json(text).is_too_deep;
}

Json parse_json(std::string_view text) {
  const JsonShape shape = shape_of_json(text);
  if (shape.is_too_deep) return Json::value_t::discarded;
  if (shape.most_keys <= kMostOrderedKeys) {
    return Json::parse(text, nullptr, /*allow_exceptions=*/false);
  }
  return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
}

const Json& member(const Json& object, const char* key) {
  static const Json nothing;
  return object.contains(key) ? object[key] : nothing;
}

std::string text_in(const Json& object, const char* key) {
  const Json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

std::optional<double> number_in(const Json& object, const char* key) {
  const Json& value = member(object, key);
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

template <class Integer>
Integer whole_number(const Json& value) {
  const auto number = value.get<double>();
  if (value.is_number_unsigned()) {
    if (std::in_range<Integer>(value.get<uint64_t>())) return value.get<Integer>();
  } else if (number == std::floor(number) &&
             std::abs(number) < -static_cast<double>(std::numeric_limits<Integer>::min())) {
    return value.get<Integer>();
  }
  throw Json::out_of_range::create(406, to_text(value) + " is no whole number of the size allowed",
                                   nullptr);
}
template int whole_number(const Json& value);
template int64_t whole_number(const Json& value);

std::string to_text(const Json& value, bool indented) {
  return value.dump(indented ? 2 : -1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace dyno
