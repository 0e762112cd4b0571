#pragma once

#include "backends/runtime/runtime_backend.h"
#include "commands/bench/bench.h"

namespace dyno {

struct TuneRequest {
  BenchRequest work;  // What to tune for, and to run afterwards.
  double budget_seconds = 0;
  bool audit = false;
  bool runs_model = true;
  RuntimeChoice engine{"cpu"};
};

// Tunes a model's shapes, and then runs it with and without the plans in interleaved rounds.
class Tune {
 public:
  Tune(TuneRequest request, const ModelSource& source, const Machine& machine)
      : request_(std::move(request)), source_(source), machine_(machine) {}

  // As Bench's.
  void run(const std::function<void()>& on_results);
  void report(Run& run) const;
  bool any_failed(const Run& run) const;

 private:
  void tune_at(int threads, double budget_seconds, const std::function<void()>& on_results);

  TuneRequest request_;
  const ModelSource& source_;
  const Machine& machine_;
  std::vector<Result> shapes_;
  std::optional<Bench> bench_;
};

// Every profile's plans in a folder, as results; after removing them all, if asked.
protocol::Tuned read_profiles(const RuntimeChoice& engine, const Path& folder, bool clear);

}  // namespace dyno
