#include "base/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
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

std::string to_text(const Json& value, bool indented) {
  return value.dump(indented ? 2 : -1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace dyno
