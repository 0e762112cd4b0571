#pragma once

#include <span>
#include <vector>

#include "results/forecast.h"
#include "results/result.h"

// In JSON a prediction is a list of result rows. Each forecast has a `memory` row for each device,
// then `kv-cache`, `context` and its speeds. Each failure is a `memory` row without a value.
namespace dyno {

// The rows have no ids yet, and do not hold the assumptions.
std::vector<Result> prediction_rows(const Prediction& prediction);

// Regroups what prediction_rows() gave. It ignores any key or test that it does not know.
Prediction prediction_from_rows(std::span<const Result> rows);

}  // namespace dyno
