#pragma once

#include <vector>

#include "backends/spec.h"
#include "measure/rounds.h"

namespace dyno {

// A search maximizes decode or prefill speed, or minimizes the time of a prompt and its reply.
enum class Goal { kDecode, kPrefill, kLatency };

struct SearchRequest {
  BackendSpec backend;
  Goal goal = Goal::kDecode;
  int prompt_tokens = 0;
  int generated_tokens = 0;
  int depth = 0;
  std::vector<int> thread_counts{};  // If it is empty, the search chooses them.
  double budget_seconds = 0;
  bool may_change_accuracy = false;
  bool check_memory = true;
  bool audit = false;
  RoundOptions options{};
};

}  // namespace dyno
