#pragma once

#include <string>
#include <vector>

#include "commands/common/run_pages.h"
#include "results/run.h"

namespace dyno {

// Shows one model's memory and speeds, or a row for each of several, and then what was assumed.
RunPages predict_pages(const Run& run, Medium medium);

// Lists each distinct failure and warning of a prediction once.
std::vector<std::string> prediction_problems(const Prediction& prediction, Failures failures);

// Says whether the model fits, and with which flags.
std::string fit_cell(const Forecast& forecast);

// Formats the speed, with a * if the probe behind it was disturbed. A missing speed is a dash.
std::string speed_cell(const SpeedForecast* speed, const Prediction& prediction);
std::string error_band_cell(const SpeedForecast& speed);

}  // namespace dyno
