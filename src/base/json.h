#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

// Only declares Json: the full library is slow to compile, so source files include it themselves.
namespace dyno {

using Json = nlohmann::ordered_json;

// A discarded value (is_discarded) unless `text` is JSON nested at most 64 deep. Keys keep their
// order, unless some object has hundreds.
Json parse_json(std::string_view text);

// Whether that limit is why a text is discarded.
bool is_json_too_deep(std::string_view text);

// For JSON from elsewhere, in which anything may be absent or of another type: then these give
// null, an empty text, and nothing.
const Json& member(const Json& object, const char* key);
std::string text_in(const Json& object, const char* key);
std::optional<double> number_in(const Json& object, const char* key);

// As get<Integer>(), which would wrap or cut off a number that does not fit. For int and int64_t.
template <class Integer>
Integer whole_number(const Json& value);

// One line, or indented. Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& value, bool indented = false);

}  // namespace dyno
