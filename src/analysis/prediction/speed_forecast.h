#pragma once

#include <string>

#include "analysis/prediction/engine_record.h"
#include "analysis/prediction/placement.h"
#include "results/forecast.h"

namespace dyno {

// Predicts one speed by adding up the time of each device's layers. A stored result of this very
// model and test takes the place of the prediction.
SpeedForecast forecast_speed(const std::string& model, const CostModel& cost,
                             const Placement& placement, const EngineRecord& engine,
                             const SpeedTest& test);

}  // namespace dyno
