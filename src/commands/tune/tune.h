#pragma once

#include <optional>
#include <vector>

#include "backends/spec.h"
#include "commands/bench/bench.h"
#include "measure/experiment.h"
#include "measure/invocation.h"
#include "results/run.h"

namespace dyno {

struct TuneRequest {
  BenchRequest work;  // The plans are tuned for this work, which then also runs.
  double budget_seconds = 0;
  bool audit = false;
  bool runs_model = true;
  BackendSpec engine = BackendSpec::own_cpu_engine();
};

// Tunes a model's shapes, and then runs it with and without the plans in interleaved rounds.
class Tune : public Experiment {
 public:
  Tune(TuneRequest request, const ModelSource& source, const Machine& machine,
       Invocation& invocation)
      : request_(std::move(request)), source_(source), machine_(machine), invocation_(invocation) {}

  void run(const std::function<void()>& on_results) override;
  void report(Run& run) const override;
  bool any_failed(const Run& run) const override;

 private:
  void tune_at(int threads, double budget_seconds, const std::function<void()>& on_results);

  TuneRequest request_;
  const ModelSource& source_;
  const Machine& machine_;
  Invocation& invocation_;
  std::vector<Result> runtime_rows_;  // These are the rows that the runtime has sent so far.
  std::optional<Bench> bench_;
};

// Asks the engine's runtime for a row for each plan of each profile in `folder`.
protocol::Tuned list_profile_rows(const BackendSpec& engine, const Path& folder);

// Removes every profile in `folder`, and returns their number.
int remove_profiles(const Path& folder);

}  // namespace dyno
