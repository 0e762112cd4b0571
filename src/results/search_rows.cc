#include "results/search_rows.h"

namespace dyno {
namespace {

namespace search_key {
constexpr Key<std::string> kStage{"stage"};
constexpr Key<std::string> kChanges{"changes"};
constexpr Key<std::string> kBackendLabel{"backend_label"};
constexpr Key<int64_t> kRuns{"search_runs"};
constexpr Key<double> kSeconds{"search_seconds"};
constexpr Key<int64_t> kGridSize{"grid_size"};
constexpr Key<double> kGridSeconds{"grid_seconds"};
}  // namespace search_key

SearchOutcome take_search_totals(Result& row) {
  SearchOutcome search{.model = row.model,
                       .backend = row.backend,
                       .label = row.metrics.take(search_key::kBackendLabel).value_or(""),
                       .test = row.test,
                       .depth = row.depth,
                       .unit = row.unit};
  if (const std::optional<double> seconds = row.metrics.take(search_key::kSeconds)) {
    search.cost = {row.metrics.take(search_key::kRuns).value_or(0), *seconds};
  }
  if (const std::optional<double> seconds = row.metrics.take(search_key::kGridSeconds)) {
    search.grid_cost = {row.metrics.take(search_key::kGridSize).value_or(0), *seconds};
  }
  return search;
}

}  // namespace

void write_search_trial(const SearchTrial& trial, Result& row) {
  row.metrics.set(search_key::kStage, trial.stage.name());
  row.metrics.set(search_key::kChanges, trial.changes);
}

void write_search_totals(const SearchOutcome& search, Result& row) {
  if (!search.label.empty()) row.metrics.set(search_key::kBackendLabel, search.label);
  if (search.cost) {
    row.metrics.set(search_key::kRuns, search.cost->runs);
    row.metrics.set(search_key::kSeconds, search.cost->seconds);
  }
  if (search.grid_cost) {
    row.metrics.set(search_key::kGridSize, search.grid_cost->size);
    row.metrics.set(search_key::kGridSeconds, search.grid_cost->seconds);
  }
}

std::optional<SearchOutcome> take_search_outcome(std::vector<Result>& rows) {
  std::optional<SearchOutcome> search;
  for (Result& row : rows) {
    if (row.kind != ResultKind::kTune) continue;
    const std::optional<std::string> stage = row.metrics.take(search_key::kStage);
    if (!stage) continue;
    if (!search) search = take_search_totals(row);
    search->trials.push_back({row.id, OpenEnum<SearchStage>::parse(*stage),
                              row.metrics.take(search_key::kChanges).value_or("")});
  }
  return search;
}

}  // namespace dyno
