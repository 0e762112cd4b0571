#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/engine_settings.h"
#include "commands/sweep/models.h"
#include "formats/log_name.h"

namespace dyno::sweep {

// One cell of the matrix: a model in an environment, with one value of each setting.
struct Cell {
  const Model* model;
  const Environment* environment;
  EngineSettings settings;  // The sizes of its tests are joined by commas.
  LogName name;

  // Gives a setting that is a number, if the cell has it.
  std::optional<int> count(const std::string& key) const;
  std::vector<int> prompt_sizes() const;
  std::vector<int> generation_sizes() const;
  std::vector<SpeedTest> tests() const;

  // Estimates its time on a machine several times slower than any that would run such a model.
  double slowest_seconds() const;
  double deadline_seconds() const;
};

// Finds a test's result among `rows`, or gives null.
const Result* find_row(const SpeedTest& test, const std::vector<Result>& rows);

// Lists the cells, environment by environment. Throws UsageError if there are too many, or if one
// has nothing to measure.
std::vector<Cell> list_cells(const Plan& plan, const std::vector<Model>& models);

}  // namespace dyno::sweep
