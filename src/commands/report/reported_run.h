#pragma once

#include "results/run.h"

// These types hold all that a report shows: its runs, and what else is known about them.
namespace dyno {

// Gives the file that a result was imported from, or else its sweep cell's log. It may be empty.
inline std::string log_path_of(const Result& result) {
  return result.source.empty() ? result.metrics.text(metric_key::kLog) : result.source;
}

struct ReportedRun {
  Run run;
  // These are the probe's results for the run's machine, if they are known.
  std::vector<Result> probe{};
  // These predict the run's decode speeds over depth, calibrated on earlier runs only.
  std::vector<Forecast> forecasts{};
  // This has the end of each failure's log, by its result's id.
  std::map<std::string, std::string> logs{};
};

struct HistoryPoint {
  std::string run;
  std::string started;
  double value = 0;
  std::optional<Interval> interval{};
  std::string regression{};  // This gives the evidence of a regression, and is otherwise empty.
};

// The results of one test on one machine, from the oldest to the latest.
struct History {
  std::string title;
  std::string unit;
  std::vector<HistoryPoint> points{};
};

struct Report {
  std::vector<ReportedRun> runs;
  std::vector<History> histories{};
};

}  // namespace dyno
