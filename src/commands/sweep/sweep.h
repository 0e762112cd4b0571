#pragma once

#include <deque>

#include "commands/sweep/folder.h"
#include "commands/sweep/station.h"
#include "hardware/load_watch.h"
#include "measure/run_recorder.h"
#include "measure/step_status.h"

namespace dyno::sweep {

// Runs a plan's cells that are not done, an environment at a time. After Interrupted, or any
// death, the next one goes on from what the folder holds.
class Sweep {
 public:
  Sweep(const Plan& plan, const std::vector<Cell>& cells, RunRecorder& recorder,
        bool retries_failed);

  // Claims the folder, tries each environment and worker, and says what it finds. An environment
  // that fails is left out. Returns the number of cells to run.
  size_t preflight();
  bool has_left_out_cells() const;
  void run();

  // Puts every cell's results in the run, and stores that.
  void save_run();

 private:
  struct Slot {
    const Cell* cell;
    std::vector<Result> results{};
    bool is_pending = true;  // With results, it could not be started, and they say why.

    bool is_runnable() const { return is_pending && results.empty(); }
  };

  struct Post : StepStatus {
    Post(const Plan& plan, const Environment& environment) : station(plan, environment) {}

    Station station;
    std::vector<Slot*> slots;
  };

  void check(Post& post);
  void recall(const Post& post, Slot& slot);
  void give_up(Post& post);
  void reconnect(Station& station) const;
  void run_slot(Station& station, Slot& slot);
  std::optional<double> seconds_left() const;
  std::string progress_text() const;
  void save_progress(const std::string& cell) const;

  const Plan& plan_;
  RunRecorder& recorder_;
  bool retries_failed_;
  Folder folder_;
  LoadWatch watch_;
  std::vector<Slot> slots_;
  std::deque<Post> posts_;
  std::string names_sha256_;
  bool replaces_results_ = false;
  bool is_checked_ = false;

  // For the time left: cells take about the same share of their slowest_seconds().
  int64_t done_ = 0;
  double weight_left_ = 0;
  double weight_timed_ = 0;
  double seconds_timed_ = 0;
  Stopwatch since_saving_;
  double saving_seconds_ = 0;
};

// The folder's records of these cells, in a run that is not stored.
Run recorded_run(const Folder& folder, const std::vector<Cell>& cells);

// Every command that a sweep of all the cells would run, as a shell would take them.
std::string dry_run(const Plan& plan, const std::vector<Cell>& cells);

}  // namespace dyno::sweep
