#include "commands/tune/tune.h"

#include <algorithm>

#include "backends/runtime/runtime_tuning.h"
#include "base/progress.h"
#include "measure/machine_lock.h"
#include "measure/step_status.h"
#include "model/arch/engine_support.h"

namespace dyno {
namespace {

constexpr double kRuntimeStartSeconds = 60;

bool engine_runs(const ModelSource& source, const BenchRequest& work) {
  try {
    require_engine_support(source.model(), work.kv_type, EngineDevice::kCpu);
    return true;
  } catch (const Unavailable&) {
    return false;
  }
}

}  // namespace

void Tune::tune_at(int threads, double budget_seconds, const std::function<void()>& on_results) {
  Workload workload = request_.work.workload();
  workload.model = source_.file();
  workload.threads = threads;
  protocol::Tune request = tuning_of(workload, budget_seconds);
  request.audit = request_.audit;
  // `bench` may shrink its prompt to any of these.
  for (int size = kFullPromptTokens / 2; !request_.work.prompt_sizes && size >= kFewestPromptTokens;
       size /= 2) {
    request.prompt_sizes.push_back(size);
  }
  const auto keep = [&](Result result) {
    result.backend = request_.engine.kind;
    result.label = request_.engine.label();
    result.model = source_.name();
    shapes_.push_back(std::move(result));
    on_results();
  };
  const MachineLock lock;
  std::optional<RuntimeProcess> process;
  StepStatus starting;
  starting.attempt([&] {
    const Deadline deadline(kRuntimeStartSeconds);
    process.emplace(request_.engine.find(), deadline)
        .ask<protocol::Described>(protocol::Describe{}, deadline);
  });
  if (!starting.is_running()) {
    request_.runs_model = false;
    return keep({.kind = ResultKind::kTune,
                 .test = FixedTest::kStart,
                 .status = starting.status,
                 .reason = starting.reason});
  }
  tune_on(*process, request, keep);
  process->finish(Deadline(kRuntimeStartSeconds));
}

void Tune::run(const std::function<void()>& on_results) {
  std::vector<BenchSubject> subjects =
      make_subjects({request_.engine.label(), request_.engine.label()});
  subjects[0].label = "heuristic";
  subjects[0].profiles = Path();
  subjects[1].label = "tuned";
  bench_.emplace(request_.work, source_, machine_, std::move(subjects));
  const std::vector<int>& thread_counts = bench_->thread_counts();
  for (const int threads : thread_counts) {
    tune_at(threads, request_.budget_seconds / static_cast<double>(thread_counts.size()),
            on_results);
  }
  if (request_.runs_model && !engine_runs(source_, request_.work)) {
    request_.runs_model = false;
    print_note(
        "Our engine cannot run this model, so there is no paired run. The plans serve the "
        "plug-in.");
  }
  if (request_.runs_model) bench_->run(on_results);
}

void Tune::report(Run& run) const {
  if (bench_) bench_->report(run);
  // After the bench's, whose ids its comparisons hold.
  std::vector<Result> all = run.results;
  all.insert(all.end(), shapes_.begin(), shapes_.end());
  run.set_results(std::move(all));
}

bool Tune::any_failed(const Run& run) const {
  return std::any_of(shapes_.begin(), shapes_.end(),
                     [](const Result& shape) {
                       return shape.is_failure() || shape.status == Status::kUnavailable;
                     }) ||
         (request_.runs_model && bench_ && bench_->any_failed(run));
}

protocol::Tuned read_profiles(const RuntimeChoice& engine, const Path& folder, bool clear) {
  const Deadline deadline(kRuntimeStartSeconds);
  RuntimeProcess process(engine.find(), deadline);
  auto listed = process.ask<protocol::Tuned>(protocol::Profiles{folder.string(), clear}, deadline);
  process.finish(deadline);
  for (Result& result : listed.results) {
    // A profile does not name its runtime, but a GPU's has a compute capability.
    result.backend = result.label =
        result.settings.text(setting_key::kInstructionSet).starts_with("sm_") ? "cuda" : "cpu";
  }
  return listed;
}

}  // namespace dyno
