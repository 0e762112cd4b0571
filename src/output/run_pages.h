#pragma once

#include "measure/result.h"
#include "output/table.h"

namespace dyno {

// Backends side by side, with the ceiling under them.
Page bench_page(const Run& run);

// A row for each result.
Page plain_page(const Run& run);

// "41.2", or a dash for none.
std::string value_cell(const Result* result);
std::string interval_cell(const Result* result);

// Each distinct failure and warning, once.
std::vector<std::string> problem_notes(const Run& run);

}  // namespace dyno
