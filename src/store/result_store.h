#pragma once

#include <functional>
#include <set>

#include "base/reporter.h"
#include "results/run.h"
#include "store/schema.h"

namespace dyno {

struct RunSummary {
  Run run;  // It has no results.
  std::string model;
  std::vector<std::string> labels;
  int64_t results = 0;
  int64_t failures = 0;  // This counts errors and timeouts.
};

// Keeps runs in SQLite. Each call opens the database anew: it creates a missing one, migrates an
// older one, repairs a damaged one, and refuses a newer one.
class ResultStore {
 public:
  static Path default_path();

  ResultStore(Path path, Reporter& reporter) : path_(std::move(path)), reporter_(reporter) {}

  // Adds the run, or replaces what was saved of it before.
  void save(const Run& run);

  // Stores the run with only those results whose fingerprints are new, and returns their number.
  // Every result gets an id: a new one, or the one that it was first stored with.
  size_t add_imported(Run& run, const std::vector<std::string>& fingerprints);

  // Lists up to `limit` runs, the latest first.
  std::vector<RunSummary> list(int64_t limit);

  // Loads a whole run. `reference` is its id, the start of its id, or "last".
  Run load(const std::string& reference);

  // Removes the runs, or none of them if one is not found, and returns their ids.
  std::set<std::string> forget(const std::vector<std::string>& references);

  // Gives the engines' speeds from the runs that are `wanted`, the latest first. It reads at most
  // `limit` results.
  std::vector<Result> latest_speeds(int64_t limit, const std::function<bool(const Run&)>& wanted);

  // Gives the runs that hold the latest `limit` speeds and kernel times, the oldest first. They
  // have no other results.
  std::vector<Run> measured_runs(int64_t limit);

 private:
  // `work` runs a second time if the database proves damaged.
  void use(StoreAccess access, const std::function<void(Database&)>& work) const;
  std::vector<Database::Row> read(const std::string& statement,
                                  const Database::Values& values) const;
  // Gives the id and the document of one run, or throws.
  Database::Row find(const std::string& reference) const;
  // For a damaged record, this warns and gives nothing.
  template <class Record>
  std::optional<Record> parse(const std::string& document);
  // Gives runs, the latest first, with only the latest `limit` results that meet an SQL condition.
  std::vector<Run> latest_runs_with(const std::string& condition, int64_t limit);

  Path path_;
  Reporter& reporter_;
  bool has_warned_ = false;
};

}  // namespace dyno
