#pragma once

#include <optional>
#include <vector>

#include "results/result.h"
#include "results/search_outcome.h"

// In JSON a settings search is one result row for each trial. The trial's stage and changes are
// among its metrics, and the first row also has the totals.
namespace dyno {

void write_search_trial(const SearchTrial& trial, Result& row);
void write_search_totals(const SearchOutcome& search, Result& row);

// Regroups the trials among `rows`, which must have their ids, and gives nothing if there are none.
// It removes the metrics that the outcome now holds, and leaves the samples.
std::optional<SearchOutcome> take_search_outcome(std::vector<Result>& rows);

}  // namespace dyno
