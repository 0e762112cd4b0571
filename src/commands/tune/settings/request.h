#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/spec.h"
#include "commands/traffic/workloads/conversation.h"
#include "measure/rounds.h"

namespace dyno {

// A search maximizes decode or prefill speed, or minimizes the time of a prompt and its reply, or
// of a turn in a workload's conversations.
enum class Goal { kDecode, kPrefill, kLatency, kTurn };

struct ServedWork {
  std::shared_ptr<const traffic::Scenario> scenario{};
  int users = 1;
  std::optional<int> context{};
  std::optional<std::string> draft{};  // The user named this draft model.
};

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
  ServedWork served{};  // This is for Goal::kTurn.
};

}  // namespace dyno
