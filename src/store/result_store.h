#pragma once

#include <functional>

#include "measure/result.h"
#include "store/database.h"

namespace dyno {

struct RunSummary {
  Run run;  // Without its results.
  std::string model;
  std::vector<std::string> labels;
  int64_t results = 0;
  int64_t failures = 0;  // Errors and timeouts.
};

class ResultStore {
 public:
  static Path default_path();

  // Creates the database, or brings an older one up to date. Refuses a newer one.
  explicit ResultStore(const Path& path);

  // Adds the run, or replaces what was saved of it before.
  void save(const Run& run);

  // Stores, under the run, those of its results whose fingerprints are new, and says how many.
  // Every result gets its id: a new one, or the one that it was first stored with.
  size_t add_imported(Run& run, const std::vector<std::string>& fingerprints);

  // The latest first.
  std::vector<RunSummary> list(int64_t most);

  // By its id, the start of its id, or "last".
  Run load(const std::string& reference);

  // Of `bench`, from the runs that are `wanted`, the latest first. It looks at no more than `most`.
  std::vector<Result> latest_speeds(int64_t most, const std::function<bool(const Run&)>& wanted);

  // The runs that hold the latest `most` speeds and kernel times, with only those; the oldest
  // first.
  std::vector<Run> measured_runs(int64_t most);

 private:
  void replace(const Run& run);

  Database database_;
};

}  // namespace dyno
