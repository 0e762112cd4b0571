// The part of KernelBench that turns its samples into a run.
#include <cmath>

#include "runner/kernel_bench.h"

namespace dyno {

std::vector<Warning> KernelBench::shared_warnings() const {
  std::vector<Warning> warnings = disturbance_warnings(guard_.conditions());
  warnings.insert(warnings.begin(), warnings_.begin(), warnings_.end());
  std::vector<std::vector<double>> times;
  for (size_t index = 0; index < plan_.cases.size(); ++index) {
    const KernelContender::Row& row = contenders_.back().row(index);
    if (row.is_running() && !row.microseconds.empty()) times.push_back(row.microseconds);
  }
  if (const auto drift = drift_warning(times)) warnings.push_back(*drift);
  return warnings;
}

Result KernelBench::result_of(const KernelContender& contender, size_t index) const {
  const PlannedCase& planned = plan_.cases[index];
  const KernelContender::Row& row = contender.row(index);
  Result result{.kind = "kernel",
                .backend = contender.kind(),
                .label = contender.label(),
                .model = planned.model_name,
                .test = planned.shape.name(),
                .status = row.status,
                .reason = row.reason,
                .unit = "us",
                .samples = row.microseconds};
  if (const auto& identity = contender.identity()) {
    result.device = identity->described.device;
    result.settings = identity->settings;
    result.warnings = identity->warnings();
  }
  result.settings["threads"] = request_.threads;
  if (planned.shape.rotates()) result.settings["rotation_bytes"] = rotation_bytes_;
  if (!row.is_running()) return result;
  result.summarize();
  result.metrics = {{"shape", planned.shape.description()}};
  if (planned.model)
    result.metrics["tokens_per_second"] = 1e6 * planned.shape.tokens / *result.value;
  const double span_bytes = planned.shape.rotates() ? HUGE_VAL : planned.work_of_one_pass().bytes;
  add_work_metrics(planned.work(), span_bytes, roofs_, result);
  const Series& series = series_[index];
  if (!series.wants_more() && !series.is_precise()) {
    result.warnings.push_back(request_.options.precision_warning());
  }
  return result;
}

void KernelBench::report(Run& run) const {
  const std::vector<Warning> warnings = shared_warnings();
  std::vector<Result> results;
  std::map<size_t, size_t> positions;  // Of the present build's results, by case.
  for (size_t index = 0; index < plan_.cases.size(); ++index) {
    for (const KernelContender& contender : contenders_) {
      if (contender.row(index).is_running() && contender.row(index).microseconds.empty()) continue;
      if (&contender == &contenders_.back()) positions[index] = results.size();
      Result& result = results.emplace_back(result_of(contender, index));
      if (result.value)
        result.warnings.insert(result.warnings.end(), warnings.begin(), warnings.end());
    }
  }
  run.set_results(std::move(results));

  run.comparisons.clear();
  std::map<std::string, const Result*> results_by_test;
  for (const auto& [index, position] : positions) {
    const Result& result = run.results[position];
    results_by_test[result.test] = &result;
    if (contenders_.size() == 1 || series_[index].is_empty()) continue;
    if (const Result& before = run.results[position - 1]; before.value && result.value) {
      run.comparisons.push_back(comparing(series_[index].comparison(), before, result));
    }
  }
  run.targets.clear();
  for (const Target& target : plan_.targets) {
    run.targets.push_back(judge_target(target, results_by_test[target.shape.name()]));
  }

  for (const KernelContender& contender : contenders_) {
    if (!contender.identity()) continue;
    run.loaded[contender.label()] = contender.identity()->sha256_by_file;
    for (const char* key : {"instruction_set", "compiler", "build_type"}) {
      run.machine[key] = contender.identity()->settings.at(key);  // The present build's stay.
    }
  }
}

}  // namespace dyno
