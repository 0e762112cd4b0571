#pragma once

#include "base/json.h"
#include "commands/report/reported_run.h"

// The figures behind a report's charts, as report/charts.js takes them.
namespace dyno {

// Those that the run has the results for.
Json charts_of(const ReportedRun& reported);

Json history_chart(const History& history);

}  // namespace dyno
