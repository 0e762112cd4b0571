#pragma once

#include <string>

#include "backends/backend.h"
#include "commands/traffic/sizing.h"
#include "measure/hang_limit.h"

namespace dyno::traffic {

struct Trial {
  TrialLog log{};
  Round setup{};
  double seconds = 0;  // This includes starting the server.
};

// Runs a workload on backends, each time in a session of its own. `traffic` and `tune` share it.
class ServerTrials {
 public:
  // `context` is the length that the user asked for.
  ServerTrials(const Scenario& scenario, const ModelSource& source, std::optional<int> context,
               Reporter& reporter);

  // These two throw Unavailable, Timeout or Error. `workload` gives the model and the settings.
  Pilot pilot(Backend& backend, Workload workload);
  // Trials of one `number` have the same conversations. Without a `title`, no progress is shown.
  Trial run(Backend& backend, Workload workload, const TrialPlan& plan, uint64_t number,
            const std::string& title);

 private:
  Deadline opening_deadline() const;

  const Scenario& scenario_;
  const ModelSource& source_;
  std::optional<int> context_;
  Reporter& reporter_;
  uint64_t seed_;
  uint64_t sessions_ = 0;
};

}  // namespace dyno::traffic
