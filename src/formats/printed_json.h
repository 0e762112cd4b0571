#pragma once

#include <string_view>
#include <vector>

#include "base/json.h"

// JSON as benchmarks print it: among log lines, perhaps cut off, and not always valid.
namespace dyno {

// As parse_json, but the "nan" and "inf" that C and Python print are read as null.
Json parse_printed_json(std::string_view text);

// Every pair of braces with none inside it.
std::vector<std::string_view> flat_json_objects(std::string_view text);

// Every outermost pair of braces. The last one may lack its end.
std::vector<std::string_view> json_documents(std::string_view text);

// A value as the cell of a table would hold it: a string without its quotes, or else as JSON.
std::string as_cell(const Json& value);

// The numbers of an array, with 0 for any item that is not one.
std::vector<double> samples_in(const Json& array);

}  // namespace dyno
