#pragma once

#include "results/result.h"

// All that a report shows: runs, and what is known beside them.
namespace dyno {

// The file that a result was imported from, or its cell's log; empty for neither.
inline std::string log_path_of(const Result& result) {
  return result.source.empty() ? result.metrics.text(metric_key::kLog) : result.source;
}

struct ReportedRun {
  Run run;
  std::vector<Result> probe{};      // Of the run's machine, if that is known.
  std::vector<Result> predicted{};  // For its models over depth, without the help of this run.
  std::map<std::string, std::string> logs{};  // The end of each failure's, by its result's id.
};

struct HistoryPoint {
  std::string run;
  std::string started;
  double value = 0;
  std::optional<Interval> interval{};
  std::string regression{};  // How it is known to be one; empty if it is not.
};

// One test on one machine, the oldest first.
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
