#pragma once

#include <functional>
#include <set>

#include "results/result.h"
#include "store/schema.h"

namespace dyno {

struct RunSummary {
  Run run;  // Without its results.
  std::string model;
  std::vector<std::string> labels;
  int64_t results = 0;
  int64_t failures = 0;  // Errors and timeouts.
};

// Each call opens the database: it creates one, brings an older one up to date, sets a damaged one
// aside, and refuses a newer one.
class ResultStore {
 public:
  static Path default_path();

  explicit ResultStore(Path path) : path_(std::move(path)) {}

  // Adds the run, or replaces what was saved of it before.
  void save(const Run& run);

  // Stores, under the run, those of its results whose fingerprints are new, and says how many.
  // Every result gets its id: a new one, or the one that it was first stored with.
  size_t add_imported(Run& run, const std::vector<std::string>& fingerprints);

  // The latest first.
  std::vector<RunSummary> list(int64_t most);

  // By its id, the start of its id, or "last".
  Run load(const std::string& reference);

  // Removes the runs, or none of them if one is not found, and returns their ids.
  std::set<std::string> forget(const std::vector<std::string>& references);

  // Of `bench`, from the runs that are `wanted`, the latest first. It looks at no more than `most`.
  std::vector<Result> latest_speeds(int64_t most, const std::function<bool(const Run&)>& wanted);

  // The runs that hold the latest `most` speeds and kernel times, with only those; the oldest
  // first.
  std::vector<Run> measured_runs(int64_t most);

 private:
  // `work` runs a second time if the database proves damaged.
  void use(StoreAccess access, const std::function<void(Database&)>& work) const;
  std::vector<Database::Row> read(const std::string& statement,
                                  const Database::Values& values) const;
  // The id and the document of one run.
  Database::Row find(const std::string& reference) const;
  // Nothing, with a warning, for a damaged record.
  template <class Record>
  std::optional<Record> parse(const std::string& document);
  // The latest first, with only the `most` latest results that meet a condition in SQL.
  std::vector<Run> latest_runs_with(const std::string& condition, int64_t most);

  Path path_;
  bool has_warned_ = false;
};

}  // namespace dyno
