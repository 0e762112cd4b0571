#pragma once

#include "commands/sweep/models.h"
#include "formats/log_name.h"

namespace dyno::sweep {

// One run of one program: a model in an environment, with one value of each setting.
struct Cell {
  const Model* model;
  const Environment* environment;
  std::map<std::string, std::string> settings;  // Sizes of tests are joined by commas.
  LogName name;

  int count(const std::string& key, int fallback) const;
  Words tests() const;  // As in "pp512".

  // Null if it is not among them.
  const Result* row_for(const std::string& test, const std::vector<Result>& rows) const;

  // For a machine several times slower than any that would run such a model.
  double slowest_seconds() const;
  double deadline_seconds() const;
};

// By environment. Throws UsageError beyond the limit, or for a cell with nothing to measure.
std::vector<Cell> list_cells(const Plan& plan, const std::vector<Model>& models);

}  // namespace dyno::sweep
