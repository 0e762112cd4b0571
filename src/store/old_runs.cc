#include "store/old_runs.h"

#include <algorithm>
#include <set>

namespace dyno {
namespace {

// One round of a server or a GPU turned the check off for the whole run. A server's round leaves no
// sample if all of its replies were discarded. These two were the only servers that such runs had.
bool may_have_had_a_round(const Result& result) {
  const bool is_server = result.backend == "ollama" || result.backend == "openai";
  return result.status == Status::kOk || !result.samples.empty() ||
         (is_server && result.is_failure());
}

}  // namespace

void record_whole_run_load_check(Run& run) {
  // A backend has a peak memory exactly if it ran as our child process.
  std::set<std::string> children;
  for (const Result& result : run.results) {
    if (result.test == FixedTest::kMemory) children.insert(result.label);
  }
  const bool was_checked =
      std::all_of(run.results.begin(), run.results.end(), [&](const Result& result) {
        return result.test == FixedTest::kMemory || !may_have_had_a_round(result) ||
               (children.contains(result.label) && result.ran_on_cpu());
      });
  for (Result& result : run.results) {
    if (was_checked && !result.had_load_checked()) result.record_load(std::nullopt);
  }
}

}  // namespace dyno
