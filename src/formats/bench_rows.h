#pragma once

#include "formats/bench_columns.h"
#include "formats/run_evidence.h"

// Turns a row of llama-bench, batched-bench or sweep-bench into results, whatever its format was.
namespace dyno {

// Whether a table with these columns comes from one of those three tools.
bool has_speed_columns(const std::vector<std::string>& names);

struct BenchRow {
  BenchColumns columns;
  DecimalMark mark = DecimalMark::kUnknown;
  std::vector<double> samples{};
};

// Returns one result, or two for a row with both a prefill and a decode speed. A test without a
// speed gives an error result. There are none if the row names no test. Throws AmbiguousNumber.
std::vector<Result> results_of_row(BenchRow row, const RunEvidence& evidence);

// Starts a result for a speed imported from `backend`. It has no test and no value yet.
Result imported_speed(const std::string& backend);

// Gives a result the speed in a cell, with any deviation, or else an error that quotes the cell.
// Throws AmbiguousNumber.
void set_speed(std::string_view cell, DecimalMark mark, Result& result);

// Replaces a result's mean with the median of its samples, if all of them are speeds.
void set_samples(std::vector<double> samples, Result& result);

// Returns an error result for a line that is meant as a row but cannot be read.
Result unreadable_row(const std::string& backend, std::string_view line);

}  // namespace dyno
