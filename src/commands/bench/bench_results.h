#pragma once

#include "analysis/roofline.h"
#include "commands/bench/subject.h"

namespace dyno {

struct ResultContext {
  std::string model_name;
  const GgufModel* model;  // Null when only a server has it.
  MachineRoofs roofs;
  std::vector<Warning> warnings;  // For every speed.
};

// The subject's results at workload.threads, starting with its speeds in the order of the tests.
// None before its first round, unless it failed.
std::vector<Result> results_of(const BenchSubject& subject, const Workload& workload,
                               const ResultContext& context);

}  // namespace dyno
