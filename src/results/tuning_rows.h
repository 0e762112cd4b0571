#pragma once

#include <vector>

#include "results/result.h"
#include "results/tuning.h"

// In JSON, which includes the runtime protocol, a tuned shape is one result row. Its choice of plan
// is among that row's metrics.
namespace dyno {

inline constexpr Key<std::string> kProfilePathKey{"profile"};

void write_plan_choice(const PlanChoice& choice, Result& row);
void write_profile_applies(bool applies, Result& row);

// These two regroup the tuning rows among `rows`, which must have their ids. They remove the
// metrics that the structs now hold, and leave the timings.
std::vector<ProfileListing> take_profile_listings(std::vector<Result>& rows);
std::vector<ModelTuning> take_model_tunings(std::vector<Result>& rows);

}  // namespace dyno
