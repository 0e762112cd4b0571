#include "backends/runtime/runtime_tuning.h"

#include "base/reporter.h"
#include "base/text.h"

namespace dyno {
namespace {

// A shape may take this long beyond the budget, because the tuner stops only between samples.
constexpr double kShapeGraceSeconds = 120;
// An audit has no budget, so this is only a guard against a hang.
constexpr double kShapeAuditSeconds = 3600;

}  // namespace

protocol::Tune tuning_of(const Workload& workload, double budget_seconds) {
  return {.model = workload.model.string(),
          .threads = workload.threads,
          .kv_type = to_lower(type_name(workload.kv_type)),
          .context = workload.context(),
          .sequence_counts =
              workload.generation_sizes.empty() ? std::vector<int>{} : workload.parallels,
          .prompt_sizes = workload.prompt_sizes,
          .profiles = workload.profiles.string(),
          .budget_seconds = budget_seconds,
          .weight_limit_bytes = workload.weight_limit_bytes};
}

void tune_on(RuntimeProcess& process, const protocol::Tune& request,
             const std::function<void(Result)>& on_result, Reporter& reporter) {
  process.send(request);
  while (true) {
    const protocol::Message message = process.receive(Deadline(
        request.budget_seconds + (request.audit ? kShapeAuditSeconds : kShapeGraceSeconds)));
    if (const auto* step = std::get_if<protocol::Tuning>(&message)) {
      reporter.progress(
          fmt::format("Tuning shape {} of {}: {}", step->done + 1, step->total, step->shape));
      for (const Result& result : step->results) on_result(result);
      continue;
    }
    auto tuned = process.expect<protocol::Tuned>(message);
    for (Result& result : tuned.results) {
      for (const std::string& warning : tuned.warnings) {
        result.warnings.push_back({WarningCode::kTuning, warning});
      }
      on_result(result);
    }
    return reporter.clear_progress();
  }
}

void tune_at_startup(const Runtime& runtime, const protocol::Tune& request, Reporter& reporter) {
  bool was_busy = false;
  try {
    RuntimeProcess process(runtime, Deadline(kShapeGraceSeconds));
    tune_on(
        process, request,
        [&](const Result& result) {
          was_busy |= result.is_disturbed();
          if (result.is_disturbed()) return;
          if (result.is_failure()) {
            reporter.warning(fmt::format("{} was not tuned: {}", result.test, result.reason));
          }
          for (const Warning& warning : result.warnings) reporter.warning(warning.message);
        },
        reporter);
    process.finish(Deadline(kShapeGraceSeconds));
  } catch (const Unavailable&) {
    // The run that follows says why, if it matters to it.
  } catch (const Error& failure) {
    reporter.warning(fmt::format("our kernels were not tuned: {}", failure.what()));
  }
  if (was_busy) {
    reporter.warning("the machine is busy, so our kernels will be tuned on a later run.");
  }
}

}  // namespace dyno
