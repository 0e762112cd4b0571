#pragma once

#include <string>

#include "results/result.h"

namespace dyno {

// A header, then a line for each result. No text in it can become a spreadsheet's formula.
std::string render_csv(const Run& run);

}  // namespace dyno
