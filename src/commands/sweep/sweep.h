#pragma once

#include <deque>

#include "commands/sweep/environment.h"
#include "commands/sweep/folder.h"
#include "hardware/load_watch.h"
#include "hardware/survey.h"
#include "measure/invocation.h"
#include "measure/run_recorder.h"
#include "measure/step_status.h"
#include "results/run.h"

namespace dyno::sweep {

// Runs a plan's cells that are not done, an environment at a time. However it is
// interrupted or killed, the next sweep resumes from what the folder holds.
class Sweep {
 public:
  Sweep(const Plan& plan, const std::vector<Cell>& cells, const Machine& machine,
        RunRecorder& recorder, bool retries_failed, Invocation& invocation);

  // Claims the folder, tries each environment and worker, and says what it finds. An environment
  // that fails is left out. Returns the number of cells to run.
  size_t preflight();
  bool has_left_out_cells() const;
  void run();

  // Puts every cell's results in the run, and stores that.
  void save_run();

 private:
  struct CellState {
    const Cell* cell;
    std::vector<Result> results{};
    // A pending cell that has results could not be started, and they say why.
    bool is_pending = true;

    bool is_runnable() const { return is_pending && results.empty(); }
  };

  // The cells of one environment. Its status says why the environment is left out, if it is.
  struct CellGroup : StepStatus {
    CellGroup(const Plan& plan, const Environment& environment) : prepared(plan, environment) {}

    PreparedEnvironment prepared;
    std::vector<CellState*> states;
  };

  void check(CellGroup& group);
  void resume(const CellGroup& group, CellState& state);
  void leave_out(CellGroup& group);
  void reconnect(WorkerPool& workers) const;
  std::vector<Result> measure(const PreparedEnvironment& prepared, const Cell& cell);
  void run_cell(PreparedEnvironment& prepared, CellState& state);
  std::optional<double> seconds_left() const;
  std::string progress_text() const;
  void save_progress(const std::string& cell) const;

  const Plan& plan_;
  const Machine& machine_;
  Invocation& invocation_;
  RunRecorder& recorder_;
  bool retries_failed_;
  Folder folder_;
  LoadWatch watch_;
  std::vector<CellState> states_;
  std::deque<CellGroup> groups_;
  std::string names_sha256_;
  bool replaces_results_ = false;
  bool is_checked_ = false;

  int64_t done_ = 0;
  // The time left is predicted from these, since every cell takes about the same share of its
  // slowest_seconds() estimate.
  double estimate_left_ = 0;
  double estimate_done_ = 0;
  double seconds_done_ = 0;
  Stopwatch since_saving_;
  double saving_seconds_ = 0;
};

// Gathers the folder's records of these cells into a run, without storing it.
Run recorded_run(const Folder& folder, const std::vector<Cell>& cells);

}  // namespace dyno::sweep
