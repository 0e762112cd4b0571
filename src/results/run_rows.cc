#include "results/run_rows.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "base/text.h"
#include "results/forecast_rows.h"
#include "results/result_json.h"
#include "results/search_rows.h"
#include "results/tuning_rows.h"

namespace dyno {
namespace {

using RowWriters = std::map<std::string_view, std::function<void(Result&)>>;

// Gives, by a result's id, the function that adds the structs' metrics to its row.
RowWriters row_writers_of(const Run& run) {
  RowWriters writers;
  for (const ModelTuning& tuning : run.tunings) {
    for (const TunedShape& shape : tuning.shapes) {
      writers[shape.result] = [&shape](Result& row) {
        if (shape.choice) write_plan_choice(*shape.choice, row);
      };
    }
  }
  for (const ProfileListing& profile : run.profiles) {
    for (const TunedShape& shape : profile.shapes) {
      writers[shape.result] = [&profile, &shape](Result& row) {
        if (shape.choice) write_plan_choice(*shape.choice, row);
        write_profile_applies(profile.applies, row);
      };
    }
  }
  if (!run.search) return writers;
  const SearchOutcome& search = *run.search;
  for (const SearchTrial& trial : search.trials) {
    writers[trial.result] = [&search, &trial](Result& row) {
      write_search_trial(trial, row);
      if (&trial == search.trials.data()) write_search_totals(search, row);
    };
  }
  return writers;
}

// The number in the last result's id is above their count if a damaged record was passed over.
std::vector<Result> numbered_prediction_rows(const Prediction& prediction,
                                             const std::string& run_id,
                                             std::span<const Result> results) {
  const std::string last_id = results.empty() ? "" : results.back().id;
  auto number = static_cast<size_t>(
      parse_integer(last_id.substr(last_id.rfind('-') + 1)).value_or(std::ssize(results)));
  std::vector<Result> rows = prediction_rows(prediction);
  for (Result& row : rows) row.id = result_id(run_id, ++number);
  return rows;
}

// Removes the prediction's rows from the end of `rows`, unless it would not give them back exactly.
Prediction take_prediction(const std::string& run_id, std::vector<Result>& rows) {
  const auto first = std::find_if(
      rows.begin(), rows.end(), [](const Result& row) { return row.kind == ResultKind::kPredict; });
  const std::span<const Result> stored(first, rows.end());
  Prediction prediction = prediction_from_rows(stored);
  const std::vector<Result> rebuilt =
      numbered_prediction_rows(prediction, run_id, {rows.begin(), first});
  const auto is_same = [](const Result& left, const Result& right) {
    return Json(left) == Json(right);
  };
  if (!std::equal(stored.begin(), stored.end(), rebuilt.begin(), rebuilt.end(), is_same)) return {};
  rows.erase(first, rows.end());
  return prediction;
}

}  // namespace

void for_each_result_row(const Run& run, const std::function<void(const Result&)>& take) {
  const RowWriters writers = row_writers_of(run);
  for (const Result& result : run.results) {
    const auto writer = writers.find(result.id);
    if (writer == writers.end()) {
      take(result);
      continue;
    }
    Result row = result;
    writer->second(row);
    take(row);
  }
  for (const Result& row : numbered_prediction_rows(run.prediction, run.id, run.results)) take(row);
}

void set_result_rows(Run& run, std::vector<Result> rows) {
  run.results = std::move(rows);
  // An import holds rows of any kind from many other runs, which it only lists.
  if (run.command == RunCommand::kImport) return;
  Prediction prediction = take_prediction(run.id, run.results);
  prediction.assumptions = std::move(run.prediction.assumptions);
  run.prediction = std::move(prediction);
  run.search = take_search_outcome(run.results);
  run.profiles = take_profile_listings(run.results);
  run.tunings.clear();
  if (!run.search && run.profiles.empty()) run.tunings = take_model_tunings(run.results);
}

}  // namespace dyno
