#pragma once

#include "commands/bench/subject.h"

// `bench --eval`: whether each backend's answers are worth having quickly.
namespace dyno {

struct EvaluationRequest {
  bool math = false;
  std::optional<std::string> perplexity_text;
};

// Results of the kind "eval" for each running subject. One whose answers are garbage has a
// warning of that code.
std::vector<Result> evaluate(const EvaluationRequest& request,
                             const std::vector<BenchSubject>& subjects, const ModelSource& source,
                             const Workload& workload);

}  // namespace dyno
