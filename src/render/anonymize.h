#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "results/result.h"

namespace dyno {

// Takes host names, user names, addresses and paths out of every text in `data`. It knows those
// that are given, those that `runs` record, and whatever has the form of one.
void anonymize(Json& data, const Json& runs, const std::vector<std::string>& own_names);

// The same for a whole run. What a failed program printed is dropped, since it can name anything.
Run anonymized(const Run& run, const std::vector<std::string>& own_names);

}  // namespace dyno
