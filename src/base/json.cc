#include "base/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "base/text.h"

namespace dyno {
namespace {

constexpr size_t kDepthLimit = 64;
// ordered_json compares each new key with all earlier ones, which is quadratic for a wide object.
constexpr int64_t kMaxOrderedKeys = 256;

// A SAX handler that measures a document's depth and width without building it. nlohmann's parser
// callback could do so in one pass, but it takes quadratic time on a long array of objects.
class JsonShape final : public nlohmann::json_sax<Json> {
 public:
  // Reads up to the first syntax error or the depth limit, and returns whether it met neither.
  bool read(std::string_view text) { return Json::sax_parse(trim(text), this); }

  bool is_too_deep() const { return open_levels_.size() > kDepthLimit; }
  int64_t max_keys_in_object() const { return max_keys_; }

  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& /*name*/) override {
    max_keys_ = std::max(max_keys_, ++open_levels_.back());
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*failure*/) override {
    return false;
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }

 private:
  bool enter() {
    open_levels_.push_back(0);
    return !is_too_deep();
  }
  bool leave() {
    open_levels_.pop_back();
    return true;
  }

  std::vector<int64_t> open_levels_;  // This counts the keys in each open object or array.
  int64_t max_keys_ = 0;
};

}  // namespace

bool is_json_too_deep(std::string_view text) {
  JsonShape shape;
  return !shape.read(text) && shape.is_too_deep();
}

Json parse_json(std::string_view text) {
  JsonShape shape;
  if (!shape.read(text)) return Json::value_t::discarded;
  if (shape.max_keys_in_object() <= kMaxOrderedKeys) {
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
