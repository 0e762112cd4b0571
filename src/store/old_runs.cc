#include "store/old_runs.h"

#include <algorithm>
#include <set>

namespace dyno {

void record_whole_run_load_check(Run& run) {
  // Peak memory was known for exactly those backends that ran as our children.
  std::set<std::string> children;
  for (const Result& result : run.results) {
    if (result.test == "memory") children.insert(result.label);
  }
  const bool was_checked =
      std::all_of(run.results.begin(), run.results.end(), [&](const Result& result) {
        return result.test == "memory" || (children.contains(result.label) &&
                                           property_text(result.metrics, "ran_on") == "cpu");
      });
  for (Result& result : run.results) {
    if (was_checked && !result.had_load_checked()) result.record_load(std::nullopt);
  }
}

}  // namespace dyno
