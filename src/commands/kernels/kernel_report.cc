// The part of KernelBench that turns its samples into a run.
#include <cmath>

#include "commands/kernels/kernel_bench.h"

namespace dyno {

std::vector<Warning> KernelBench::shared_warnings() const {
  std::vector<Warning> warnings = disturbance_warnings(guard_.conditions());
  warnings.insert(warnings.begin(), warnings_.begin(), warnings_.end());
  std::vector<std::vector<double>> times;
  for (size_t index = 0; index < plan_.cases.size(); ++index) {
    const KernelSubject::Row& row = subjects_.back().row(index);
    if (row.is_running() && !row.microseconds.empty()) times.push_back(row.microseconds);
  }
  if (const auto drift = drift_warning(times)) warnings.push_back(*drift);
  return warnings;
}

Result KernelBench::result_of(size_t position, size_t index) const {
  const KernelSubject& subject = subjects_[position];
  const PlannedCase& planned = plan_.cases[index];
  const KernelSubject::Row& row = subject.row(index);
  Result result{.kind = ResultKind::kKernel,
                .backend = subject.kind(),
                .label = subject.label(),
                .role = subject.label() == kBaselineLabel ? Role::kSavedBaseline : Role::kSubject,
                .model = planned.model_name,
                .test = TestName::parse(planned.shape.name()),
                .status = row.status,
                .reason = row.reason,
                .unit = Unit::kMicroseconds,
                .samples = row.microseconds};
  if (const auto& identity = subject.identity()) {
    result.device = identity->described.device;
    result.settings = identity->settings;
    result.warnings = identity->warnings();
  }
  result.settings.set(setting_key::kThreads, request_.threads);
  if (planned.shape.rotates()) result.settings["rotation_bytes"] = rotation_bytes_;
  if (!row.is_running()) return result;
  result.summarize();
  result.metrics = {{"shape", planned.shape.description()}};
  result.record_load(row.disturbance);
  if (planned.model) {
    result.metrics.set(metric_key::kTokensPerSecond, 1e6 * planned.shape.tokens / *result.value);
  }
  const double span_bytes = planned.shape.rotates() ? HUGE_VAL : planned.work_of_one_pass().bytes;
  const RuntimeIdentity& identity = subject.identity().value();
  // Of a GPU only the bandwidth is known to be a bound.
  const bool has_roof = identity.described.on_cpu || planned.shape.rotates() ||
                        planned.shape.kind == KernelCase::Kind::kModelDecode;
  add_work_metrics(planned.work(), span_bytes,
                   has_roof && !row.disturbance
                       ? roofs_.of(identity.described.on_cpu, identity.only_gpu())
                       : std::nullopt,
                   result);
  if (const auto own = series_[index].find(position);
      own != series_[index].end() && !own->second.wants_more() && !own->second.is_precise()) {
    result.warnings.push_back(request_.options.precision_warning());
  }
  return result;
}

void KernelBench::describe_builds(Run& run) const {
  for (const KernelSubject& subject : subjects_) {
    if (!subject.identity()) continue;
    run.loaded[subject.label()] = subject.identity()->sha256_by_file;
    if (subject.label() == kBaselineLabel ||
        (subject.kind() != "cpu" && run.machine.has(fact_key::kCompiler))) {
      continue;
    }
    for (const char* key : {"instruction_set", "compiler", "build_type"}) {
      run.machine[key] = subject.identity()->settings.at(key);
    }
  }
}

void KernelBench::report(Run& run) const {
  const std::vector<Warning> warnings = shared_warnings();
  std::vector<Result> results;
  std::map<std::pair<size_t, size_t>, size_t> places;  // Among the results, by case and subject.
  for (size_t index = 0; index < plan_.cases.size(); ++index) {
    for (size_t position = 0; position < subjects_.size(); ++position) {
      const KernelSubject::Row& row = subjects_[position].row(index);
      if (row.is_running() && row.microseconds.empty()) continue;
      places[{index, position}] = results.size();
      Result& result = results.emplace_back(result_of(position, index));
      if (result.value) {
        result.warnings.insert(result.warnings.end(), warnings.begin(), warnings.end());
      }
    }
  }
  run.set_results(std::move(results));

  run.comparisons.clear();
  std::map<std::string, const Result*> judged;  // By test: ours, or else the last backend's.
  for (const auto& [key, place] : places) {
    const auto [index, position] = key;
    const Result& result = run.results[place];
    const Result*& chosen = judged[result.test.name()];
    if (!result.is_saved_baseline() && (chosen == nullptr || !is_our_engine(chosen->backend))) {
      chosen = &result;
    }
    if (position == 0 || !both_run(position, index) || series_[index].at(position).is_empty()) {
      continue;
    }
    run.comparisons.push_back(comparing(series_[index].at(position).comparison(),
                                        run.results[places.at({index, 0})], result));
  }
  run.targets.clear();
  for (const Target& target : plan_.targets) {
    run.targets.push_back(judge_target(target, judged[target.shape.name()]));
  }
  describe_builds(run);
}

}  // namespace dyno
