#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "results/run.h"

namespace dyno {

// Replaces host names, user names, addresses and paths in every string of `data`. It finds those in
// `own_names`, those that the documents in `runs` record, and any word that has the form of one.
void anonymize(Json& data, const Json& runs, const std::vector<std::string>& own_names);

// Anonymizes a whole run by way of its JSON, so that no field is missed. The output of a failed
// program is dropped, since it can name anything.
Run anonymized(const Run& run, const std::vector<std::string>& own_names);

}  // namespace dyno
