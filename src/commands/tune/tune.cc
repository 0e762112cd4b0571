#include "commands/tune/tune.h"

#include <algorithm>

#include "backends/registry.h"
#include "backends/runtime/runtime_backend.h"
#include "backends/runtime/runtime_tuning.h"
#include "base/error.h"
#include "base/reporter.h"
#include "measure/machine_lock.h"
#include "measure/step_status.h"
#include "model/arch/engine_support.h"
#include "model/cost/plugin_layout.h"
#include "results/tuning_rows.h"

namespace dyno {
namespace {

// A runtime has this long to start, to list profiles, or to exit.
constexpr double kRuntimeStartSeconds = 60;

bool engine_runs(const ModelSource& source) {
  try {
    require_engine_support(source.model(), EngineDevice::kCpu);
    return true;
  } catch (const Unavailable&) {
    return false;
  }
}

protocol::Tuned ask_about_profiles(const BackendSpec& engine, const protocol::Profiles& request) {
  const Deadline deadline(kRuntimeStartSeconds);
  RuntimeProcess process(find_runtime(engine), deadline);
  auto answer = process.ask<protocol::Tuned>(request, deadline);
  process.finish(deadline);
  return answer;
}

// Any runtime lists the profiles of all devices, and a profile's file does not name its backend.
// Only the instruction set shows it: a CUDA device's is its compute capability, such as "sm_86".
std::string backend_of_profile(const Result& row) {
  const bool is_cuda = row.settings.text(setting_key::kInstructionSet).starts_with("sm_");
  return is_cuda ? "cuda" : BackendSpec::own_cpu_engine().kind;
}

}  // namespace

void Tune::tune_at(int threads, double budget_seconds, const std::function<void()>& on_results) {
  Workload workload = request_.work.workload();
  workload.model = source_.file();
  workload.threads = threads;
  if (request_.engine.capabilities().is_cpu_only()) {
    const CacheDemand cache{workload.kv_type, workload.context(), workload.sequences()};
    const LayoutMode mode = request_.work.layout;
    workload.weight_limit_bytes =
        mode == LayoutMode::kAuto && !engine_runs(source_)
            ? weight_limit_of(fitting_plugin_layout(source_.model(), cache, free_memory_bytes()))
            : weight_limit(mode, source_.model(), cache, free_memory_bytes());
  }
  protocol::Tune request = tuning_of(workload, budget_seconds);
  request.audit = request_.audit;
  // `bench` may halve its prompt to fit its budget, so those sizes need plans too.
  for (int size = kFullPromptTokens / 2; !request_.work.prompt_sizes && size >= kMinPromptTokens;
       size /= 2) {
    request.prompt_sizes.push_back(size);
  }
  const auto keep = [&](Result result) {
    result.backend = request_.engine.kind;
    result.label = request_.engine.name();
    result.settings.merge(request_.engine.identifying_settings());
    result.model = source_.name();
    runtime_rows_.push_back(std::move(result));
    on_results();
  };
  const MachineLock::Held held = invocation_.lock().hold();
  std::optional<RuntimeProcess> process;
  StepStatus starting;
  starting.attempt([&] {
    const Deadline deadline(kRuntimeStartSeconds);
    process.emplace(find_runtime(request_.engine), deadline)
        .ask<protocol::Described>(protocol::Describe{}, deadline);
  });
  if (!starting.is_running()) {
    request_.runs_model = false;
    return keep({.kind = ResultKind::kTune,
                 .test = FixedTest::kStart,
                 .status = starting.status,
                 .reason = starting.reason});
  }
  tune_on(*process, request, keep, invocation_.reporter());
  process->finish(Deadline(kRuntimeStartSeconds));
}

void Tune::run(const std::function<void()>& on_results) {
  const auto labelled = [&](const char* label) {
    BackendSpec spec = request_.engine;
    spec.label = label;
    return BenchSubject(make_backend(spec, invocation_.reporter()), /*named=*/true);
  };
  std::vector<BenchSubject> subjects;
  subjects.push_back(labelled("heuristic"));
  subjects.back().profiles = Path();
  subjects.push_back(labelled("tuned"));
  pair_subjects(subjects, {});
  bench_.emplace(request_.work, machine_, on_model(std::move(subjects), source_), invocation_);
  const std::vector<int>& thread_counts = bench_->thread_counts();
  for (const int threads : thread_counts) {
    tune_at(threads, request_.budget_seconds / static_cast<double>(thread_counts.size()),
            on_results);
  }
  if (request_.runs_model && !engine_runs(source_)) {
    request_.runs_model = false;
    invocation_.reporter().note(
        "Our engine cannot run this model, so there is no paired run. The plans serve the "
        "plug-in.");
  }
  if (request_.runs_model) bench_->run(on_results);
}

void Tune::report(Run& run) const {
  if (bench_) bench_->report(run);
  // The bench's results must stay first, because its comparisons hold their ids.
  std::vector<Result> all = run.results;
  all.insert(all.end(), runtime_rows_.begin(), runtime_rows_.end());
  run.set_results(std::move(all));
  run.tunings = take_model_tunings(run.results);
}

bool Tune::any_failed(const Run& run) const {
  return std::any_of(runtime_rows_.begin(), runtime_rows_.end(),
                     [](const Result& shape) {
                       return shape.is_failure() || shape.status == Status::kUnavailable;
                     }) ||
         (request_.runs_model && bench_ && bench_->any_failed(run));
}

protocol::Tuned list_profile_rows(const BackendSpec& engine, const Path& folder) {
  protocol::Tuned listed = ask_about_profiles(engine, {folder.string(), /*clear=*/false});
  for (Result& row : listed.results) row.backend = row.label = backend_of_profile(row);
  return listed;
}

int remove_profiles(const Path& folder) {
  return ask_about_profiles(BackendSpec::own_cpu_engine(), {folder.string(), /*clear=*/true})
      .removed;
}

}  // namespace dyno
