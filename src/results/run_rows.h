#pragma once

#include <functional>
#include <vector>

#include "results/run.h"

// JSON, CSV and the store hold a run as one flat list of result rows. These two functions convert
// between that list and a Run's structs; only code that writes or reads those formats needs them.
namespace dyno {

// Gives each result with the metrics that the run's structs add to it, and then the prediction's
// rows, whose ids follow on from the results'.
void for_each_result_row(const Run& run, const std::function<void(const Result&)>& take);

// Replaces the run's results and structs with what `rows` hold. Rows that the structs could not
// give back exactly, such as those of a newer release, are kept as plain results.
void set_result_rows(Run& run, std::vector<Result> rows);

}  // namespace dyno
