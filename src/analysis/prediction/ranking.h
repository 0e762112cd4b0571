#pragma once

#include <vector>

#include "analysis/prediction/prediction.h"
#include "results/forecast.h"

namespace dyno {

// Ranks models, each given as its forecasts on one backend or more. If the request states a need (a
// context or a speed), the largest model that meets it comes first; otherwise the fastest that
// fits.
std::vector<RankedModel> rank_models(std::vector<std::vector<Forecast>> models,
                                     const PredictionRequest& request);

}  // namespace dyno
