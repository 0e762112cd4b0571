#pragma once

#include <functional>
#include <map>

#include "analysis/roofline.h"
#include "backends/backend.h"
#include "runner/hang_limit.h"

namespace dyno {

// One backend in a run, with all that it has produced so far.
struct Contender {
  std::unique_ptr<Backend> backend;
  std::string label{};
  bool asked_for = false;  // By name, so that its absence is a failure.

  std::map<int, std::vector<Round>> rounds_by_threads{};
  std::map<int, Precedent> precedents{};  // By thread count.
  double spent_seconds = 0;
  Status status = Status::kOk;
  std::string reason{};

  bool is_running() const { return status == Status::kOk; }
  bool counts_as_failure() const {
    return !is_running() && (status != Status::kUnavailable || asked_for);
  }

  // Runs `step` unless an earlier one failed, and keeps a failure as the status.
  void attempt(const std::function<void()>& step);
};

// From the values of --backend; with none, every backend that needs no setting.
std::vector<Contender> make_contenders(const std::vector<std::string>& specifications);

struct ResultContext {
  std::string model_name;
  const GgufModel& model;
  std::optional<Roofs> roofs;
  std::vector<Warning> warnings;  // For every speed.
};

// The contender's results at workload.threads. None before its first round, unless it failed.
std::vector<Result> results_of(const Contender& contender, const Workload& workload,
                               const ResultContext& context);

}  // namespace dyno
