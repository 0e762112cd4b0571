#pragma once

#include "base/json.h"
#include "commands/report/reported_run.h"

// These functions give the data of a report's charts, in the form that assets/charts.js draws.
namespace dyno {

// Gives every chart that the run has the results for.
Json charts_of(const ReportedRun& reported);

Json history_chart(const History& history);

}  // namespace dyno
