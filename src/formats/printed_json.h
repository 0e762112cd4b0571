#pragma once

#include <string_view>
#include <vector>

#include "base/json.h"

// JSON as benchmarks print it: among log lines, perhaps cut off, and not always valid.
namespace dyno {

// Works like parse_json, but reads the "nan" and "inf" that C and Python print as null.
Json parse_printed_json(std::string_view text);

// Finds every object that has no other object inside it.
std::vector<std::string_view> flat_json_objects(std::string_view text);

// Finds every outermost object. The last one may lack its closing brace.
std::vector<std::string_view> json_documents(std::string_view text);

// Spells a value as a table's cell would: a string without its quotes, and anything else as JSON.
std::string as_cell(const Json& value);

// Returns the numbers of an array, with 0 for any item that is not one.
std::vector<double> samples_in(const Json& array);

}  // namespace dyno
