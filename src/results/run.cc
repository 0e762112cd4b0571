#include "results/run.h"

#include <fmt/format.h>

#include "base/secrets.h"

namespace dyno {

std::string result_id(const std::string& run_id, size_t number) {
  return fmt::format("{}-{}", run_id, number);
}

void Run::set_results(std::vector<Result> latest) {
  results = std::move(latest);
  for (size_t index = 0; index < results.size(); ++index) {
    results[index].id = result_id(id, index + 1);
  }
  hide_secrets();
}

void Run::hide_secrets() {
  for (const std::string& argument : arguments) remember_secrets_in(argument);
  for (Result& result : results) result.hide_secrets();
  for (std::vector<std::string>* texts : {&arguments, &differences}) {
    for (std::string& text : *texts) text = without_secrets(text);
  }
  for (Advice& one : advice) one.message = without_secrets(one.message);
  prediction.hide_secrets();
  if (!search) return;
  for (SearchTrial& trial : search->trials) trial.changes = without_secrets(trial.changes);
}

void Run::withhold_disturbed_verdicts() {
  if (!disturbance()) return;
  for (Comparison& comparison : comparisons) {
    if (comparison.confirmed || (!find_result(comparison.baseline)->is_disturbed() &&
                                 !find_result(comparison.candidate)->is_disturbed())) {
      continue;
    }
    comparison.verdict = Verdict::kInconclusive;
    comparison.reason = "the machine was busy. Compare again when it is idle.";
  }
}

Disturbance Run::disturbance() const {
  for (const Result& result : results) {
    if (Disturbance found = result.disturbance()) return found;
  }
  return prediction.disturbance;
}

const Result* Run::find_result(const std::string& wanted_id) const {
  for (const Result& result : results) {
    if (result.id == wanted_id) return &result;
  }
  return nullptr;
}

std::map<std::string_view, const Result*> Run::results_by_id() const {
  std::map<std::string_view, const Result*> by_id;
  for (const Result& result : results) by_id.emplace(result.id, &result);
  return by_id;
}

}  // namespace dyno
