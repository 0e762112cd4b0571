#pragma once

#include <string>

#include "results/run.h"

namespace dyno {

// Gives a header and then a line for each result. Text that a spreadsheet would run as a formula
// gets an apostrophe in front.
std::string render_csv(const Run& run);

}  // namespace dyno
