#include "runner/tune.h"

#include <algorithm>

#include "backends/runtime_catalog.h"
#include "backends/runtime_tuning.h"
#include "runner/machine_lock.h"

namespace dyno {
namespace {

constexpr double kRuntimeStartSeconds = 60;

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
  const MachineLock lock;
  RuntimeProcess process(choose_runtime("cpu"), Deadline(kRuntimeStartSeconds));
  tune_on(process, request, [&](Result result) {
    result.backend = result.label = "cpu";
    result.model = source_.name();
    shapes_.push_back(std::move(result));
    on_results();
  });
  process.finish(Deadline(kRuntimeStartSeconds));
}

void Tune::run(const std::function<void()>& on_results) {
  std::vector<Contender> contenders = make_contenders({"cpu", "cpu"});
  contenders[0].label = "heuristic";
  contenders[0].profiles = Path();
  contenders[1].label = "tuned";
  bench_.emplace(request_.work, source_, machine_, std::move(contenders));
  const std::vector<int>& thread_counts = bench_->thread_counts();
  for (const int threads : thread_counts) {
    tune_at(threads, request_.budget_seconds / static_cast<double>(thread_counts.size()),
            on_results);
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
  return std::any_of(shapes_.begin(), shapes_.end(), std::mem_fn(&Result::is_failure)) ||
         (request_.runs_model && bench_ && bench_->any_failed(run));
}

protocol::Tuned read_profiles(const Path& folder, bool clear) {
  const Deadline deadline(kRuntimeStartSeconds);
  RuntimeProcess process(choose_runtime("cpu"), deadline);
  auto listed = process.ask<protocol::Tuned>(protocol::Profiles{folder.string(), clear}, deadline);
  process.finish(deadline);
  for (Result& result : listed.results) result.backend = result.label = "cpu";
  return listed;
}

}  // namespace dyno
