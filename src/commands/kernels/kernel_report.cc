// The part of KernelBench that turns its samples into a Run.
#include <algorithm>
#include <cmath>
#include <map>

#include "commands/kernels/kernel_bench.h"
#include "results/run.h"

namespace dyno {
namespace {

constexpr Key<int64_t> kRotationBytes{"rotation_bytes"};

}  // namespace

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
                .backend = subject.spec().kind,
                .label = subject.label(),
                .role = subject.participant().role,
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
  result.settings.merge(subject.spec().identifying_settings());
  result.settings.set(setting_key::kThreads, request_.threads);
  if (planned.shape.rotates()) result.settings.set(kRotationBytes, rotation_bytes_);
  if (!row.is_running()) return result;
  result.summarize();
  result.metrics.set(metric_key::kShape, planned.shape.description());
  result.record_load(row.disturbance);
  if (planned.model) {
    result.metrics.set(metric_key::kTokensPerSecond, 1e6 * planned.shape.tokens / *result.value);
  }
  const PlannedCase as_run =
      subject.spec().capabilities().is_own_cpu_engine() ? planned : planned.as_stored();
  const double span_bytes = planned.shape.rotates() ? HUGE_VAL : as_run.work_of_one_pass().bytes;
  const RuntimeIdentity& identity = subject.identity().value();
  const std::optional<Roofs> roofs = roofs_.of(identity.described.on_cpu, identity.only_gpu());
  // A GPU's caches are not known, so there only the cases that read from memory have a roofline,
  // and those that its arithmetic bounds.
  const bool has_roof =
      roofs && (identity.described.on_cpu || planned.shape.rotates() ||
                planned.shape.kind == KernelCase::Kind::kModelDecode ||
                roofline(as_run.work(), span_bytes, *roofs).roof != FixedTest::kBandwidth);
  add_work_metrics(as_run.work(), span_bytes, has_roof && !row.disturbance ? roofs : std::nullopt,
                   result);
  return result;
}

// A target is about our engine. In a run without it, the last backend is judged instead.
void KernelBench::judge_targets(Run& run) const {
  std::map<std::string, const Result*> by_case;
  for (const Result& result : run.results) {
    if (result.is_saved_baseline()) continue;
    const Result*& chosen = by_case[result.test.name()];
    if (chosen == nullptr || !capabilities_of(*chosen).is_own_engine) chosen = &result;
  }
  run.targets.clear();
  for (const Target& target : plan_.targets) {
    run.targets.push_back(judge_target(target, by_case[target.shape.name()]));
  }
}

// The run names the build of our CPU engine or, if that did not run, of the first other runtime.
void KernelBench::describe_builds(Run& run) const {
  for (const KernelSubject& subject : subjects_) {
    const std::optional<RuntimeIdentity>& identity = subject.identity();
    if (!identity) continue;
    run.loaded[subject.label()] = identity->sha256_by_file;
    if (subject.is_saved_baseline() || (!subject.spec().capabilities().is_own_cpu_engine() &&
                                        run.machine.has(fact_key::kCompiler))) {
      continue;
    }
    for (const auto key : {fact_key::kInstructionSet, fact_key::kCompiler, fact_key::kBuildType}) {
      run.machine.set(key, identity->settings.text(key));
    }
  }
}

void KernelBench::report(Run& run) const {
  const std::vector<Warning> warnings = shared_warnings();
  std::vector<Result> results;
  // For each case and subject that has a result, this is that result's index.
  std::map<std::pair<size_t, size_t>, size_t> places;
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
  for (const auto& place : places) {
    const size_t index = place.first.first;
    const auto locate = [&](size_t position) -> Result& {
      return run.results[places.at({index, position})];
    };
    if (const auto comparison = series_.judge(place.first.second, index, locate)) {
      run.comparisons.push_back(*comparison);
    }
  }
  judge_targets(run);
  describe_builds(run);
}

bool KernelBench::any_failed(const Run& run) const {
  const auto saved = std::find_if(subjects_.begin(), subjects_.end(),
                                  std::mem_fn(&KernelSubject::is_saved_baseline));
  for (const KernelSubject& subject : subjects_) {
    if (!subject.identity()) return true;
    const bool has_saved = saved != subjects_.end() && saved->spec().kind == subject.spec().kind;
    for (size_t index = 0; index < plan_.cases.size(); ++index) {
      const Status status = subject.row(index).status;
      // An engine may lack a type or an architecture, unless its saved baseline has it.
      const bool is_lost = has_saved && saved->row(index).is_running();
      if (status != Status::kOk && (status != Status::kUnavailable || is_lost)) return true;
    }
  }
  return std::none_of(run.results.begin(), run.results.end(), [](const Result& result) {
    return result.value && !result.is_saved_baseline();
  });
}

}  // namespace dyno
