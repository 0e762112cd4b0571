#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

// This header only declares Json. The full library is slow to compile, so source files include it.
namespace dyno {

using Json = nlohmann::ordered_json;

// Returns a discarded value (is_discarded) unless `text` is JSON nested at most 64 deep. Keys keep
// their order, unless some object has more than 256 of them.
Json parse_json(std::string_view text);

// Whether parse_json() discards this text for its depth, and not for a syntax error.
bool is_json_too_deep(std::string_view text);

// These read other programs' JSON. If the key is absent or its value has another type, they return
// null, an empty string and nothing, in that order.
const Json& member(const Json& object, const char* key);
std::string text_in(const Json& object, const char* key);
std::optional<double> number_in(const Json& object, const char* key);

// Reads an int or an int64_t. Unlike get<Integer>(), it throws for a number that does not fit.
template <class Integer>
Integer whole_number(const Json& value);

// Serializes a value on one line, or indented. Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& value, bool indented = false);

}  // namespace dyno
