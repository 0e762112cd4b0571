#pragma once

#include "commands/bench/bench.h"
#include "commands/kernels/kernel_bench.h"

namespace dyno {

// A model on this machine that a checkup has time for, or else a synthetic one.
std::string checkup_model();

// The probe, the quick kernels, every backend that is found, and predictions for common models.
class Checkup {
 public:
  // Of `request`, only the tuning is used.
  Checkup(BenchRequest request, const ModelSource& source, const Machine& machine)
      : request_(std::move(request)), source_(source), machine_(machine) {}

  // As Bench's.
  void run(const std::function<void()>& on_results);
  void report(Run& run) const;
  bool any_failed(const Run& run) const;

 private:
  void predict_common_models();

  BenchRequest request_;
  const ModelSource& source_;
  const Machine& machine_;
  std::vector<Result> probed_;
  std::optional<KernelBench> kernels_;
  std::optional<Bench> bench_;
  std::vector<Result> predicted_;
};

}  // namespace dyno
