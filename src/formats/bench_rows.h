#pragma once

#include <string_view>

#include "measure/result.h"

// One row of a benchmark's output, in whatever form it came, as results.
namespace dyno {

// Each column's text, by the name that llama-bench's JSON has for it.
using BenchColumns = std::map<std::string, std::string>;

// That name, from any of a column's headings.
std::string column_name(std::string_view heading);

// Whether a table with these columns holds speeds.
bool has_speed_columns(const std::vector<std::string>& names);

// One result, or two for a row with both a prompt's and a generation's speed. None if its test or
// its speed cannot be read.
std::vector<Result> results_of_row(BenchColumns columns, const std::vector<double>& samples = {});

// A whole number where the text is one, and otherwise text.
Property setting_value(std::string_view text);

}  // namespace dyno
