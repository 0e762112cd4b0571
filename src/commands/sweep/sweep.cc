#include "commands/sweep/sweep.h"

#include <algorithm>
#include <ctime>
#include <functional>
#include <set>

#include "backends/launch/launcher.h"
#include "base/os/interrupt.h"
#include "base/os/process.h"
#include "base/reporter.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/sweep/cell_command.h"
#include "commands/sweep/cell_results.h"
#include "commands/sweep/cell_run.h"
#include "commands/sweep/old_logs.h"
#include "measure/machine_lock.h"
#include "model/library/model_source.h"

namespace dyno::sweep {
namespace {

constexpr double kReconnectPauseSeconds = 2;
// The store rewrites the whole run each time, so saving is held to about a twentieth of the time.
constexpr double kPausePerSavingSecond = 20;

// The work behind an unknown launcher, or in an RPC worker on this machine, may not be done by our
// own children. It must not be mistaken for other load.
Workers workers_of(const Cell& cell) {
  const Words& launcher = cell.environment->launcher;
  if (launcher.empty() && !cell.name.uses_rpc) return {};
  const bool is_remote = workers_behind(launcher) == Workers::Kind::kRemote;
  return {is_remote ? Workers::Kind::kRemote : Workers::Kind::kContainer};
}

std::string outcome_line(const std::vector<Result>& results) {
  Words parts;
  for (const Result& result : results) {
    if (fails_its_cell(result)) {
      return fmt::format("{}{}{}", join(parts, ", "), parts.empty() ? "" : "; then ",
                         result.reason);
    }
    if (!result.is_engine_speed() || !result.value) continue;
    parts.push_back(fmt::format("{} {} tok/s{}", result.test, format_number(*result.value),
                                result.is_disturbed() ? " (the machine was busy)" : ""));
  }
  return join(parts, ", ");
}

}  // namespace

Sweep::Sweep(const Plan& plan, const std::vector<Cell>& cells, const Machine& machine,
             RunRecorder& recorder, bool retries_failed, Invocation& invocation)
    : plan_(plan),
      machine_(machine),
      invocation_(invocation),
      recorder_(recorder),
      retries_failed_(retries_failed),
      folder_(plan.results, invocation.reporter()),
      watch_(machine.placement.cpus, invocation.reporter()) {
  states_.reserve(cells.size());
  std::string names;
  for (const Cell& cell : cells) {
    if (groups_.empty() || &groups_.back().prepared.environment() != cell.environment) {
      groups_.emplace_back(plan, *cell.environment);
    }
    groups_.back().states.push_back(&states_.emplace_back(CellState{&cell}));
    names += cell.name.text() + "/";
  }
  names_sha256_ = sha256_of(names);
}

// Takes a cell's results from the folder if they still hold. If the environment could not be
// inspected, they are kept as they are.
void Sweep::resume(const CellGroup& group, CellState& state) {
  const std::string name = state.cell->name.text();
  std::optional<Record> record = folder_.record(name);
  if (record) {
    folder_.settle_log(name);
  } else if (std::vector<Result> adopted = adopted_results(*state.cell, folder_.path());
             !adopted.empty()) {
    record = {group.prepared.key_of(*state.cell), std::move(adopted)};
    std::error_code ignored;
    std::filesystem::remove(folder_.running_log(name), ignored);
    if (group.is_running()) folder_.store(name, *record);
  }
  if (!record) return;
  state.is_pending = (group.is_running() && record->key != group.prepared.key_of(*state.cell)) ||
                     (retries_failed_ && record->has_failed()) ||
                     (group.is_running() && record->is_disturbed());
  replaces_results_ = replaces_results_ || state.is_pending;
  if (!state.is_pending) state.results = std::move(record->results);
}

void Sweep::leave_out(CellGroup& group) {
  for (CellState* state : group.states) {
    if (!state->is_runnable()) continue;
    state->results = unstarted_results(*state->cell, group.status, group.reason);
    estimate_left_ -= state->cell->slowest_seconds();
  }
  invocation_.reporter().error(
      fmt::format("{} is left out: {}", group.prepared.environment().name, group.reason));
}

void Sweep::check(CellGroup& group) {
  const std::string& name = group.prepared.environment().name;
  invocation_.reporter().progress(fmt::format("Checking {}", name));
  if (group.prepared.environment().backend.capabilities().has_runtime) {
    invocation_.warn_of_unreadable_runtimes();
  }
  group.attempt([&] { group.prepared.inspect(); });
  int64_t pending = 0;
  for (CellState* state : group.states) {
    resume(group, *state);
    ++(state->is_pending ? pending : done_);
    if (state->is_pending) estimate_left_ += state->cell->slowest_seconds();
  }
  if (pending > 0) {
    group.attempt([&] {
      group.prepared.try_out(*group.states.front()->cell->model, invocation_.reporter());
    });
  }
  group.prepared.workers().stop();
  if (!group.is_running()) return leave_out(group);
  std::set<std::string> remarks;
  for (CellState* state : group.states) {
    if (!state->is_pending) continue;
    StepStatus command;
    command.attempt([&] { group.prepared.command_for(*state->cell); });
    if (command.is_running()) continue;
    state->results = unstarted_results(*state->cell, command.status, command.reason);
    estimate_left_ -= state->cell->slowest_seconds();
    --pending;
    if (remarks.insert(command.reason).second) {
      invocation_.reporter().error(
          fmt::format("some cells of {} are left out: {}", name, command.reason));
    }
  }
  for (const auto& [owner, keys] : unused_settings(*group.states.front()->cell)) {
    invocation_.reporter().warning(
        fmt::format("{} runs without {}, which only {} has.", name, join(keys, ", "), owner));
  }
  invocation_.reporter().note(
      fmt::format("{}: {} of {} cells to run", name, pending, group.states.size()));
}

size_t Sweep::preflight() {
  folder_.claim();
  if (plan_.link.is_direct && !plan_.workers.empty()) {
    invocation_.reporter().warning(
        "the link is direct: while the sweep runs, whoever can reach a worker's address can use "
        "its RPC server, which asks for no password.");
  }
  Progress earlier = folder_.progress();
  Run& run = recorder_.run();
  const Run fresh = run;
  // A resumed sweep is the same run. One that repeats cells, or has other cells, is a new run, and
  // leaves the earlier one whole in history.
  if (!earlier.run_id.empty()) {
    run.id = earlier.run_id;
    run.started = earlier.started;
  }
  for (CellGroup& group : groups_) check(group);
  if (replaces_results_ || earlier.names_sha256 != names_sha256_) run = fresh;
  is_checked_ = true;
  save_progress("");
  return std::count_if(states_.begin(), states_.end(), std::mem_fn(&CellState::is_runnable));
}

bool Sweep::has_left_out_cells() const {
  return std::any_of(states_.begin(), states_.end(), [](const CellState& state) {
    return state.is_pending && !state.is_runnable();
  });
}

void Sweep::reconnect(WorkerPool& workers) const {
  const Stopwatch waiting;
  for (bool has_said = false; !workers.are_all_alive(); has_said = true) {
    try {
      workers.start();
    } catch (const Error& failure) {
      if (waiting.seconds() >= plan_.link.reconnect_seconds) throw;
      if (!has_said) {
        invocation_.reporter().warning(
            fmt::format("trying again for {} s: {}", plan_.link.reconnect_seconds, failure.what()));
      }
      pause_for(kReconnectPauseSeconds);
    }
  }
}

std::optional<double> Sweep::seconds_left() const {
  if (estimate_done_ <= 0) return std::nullopt;
  return std::max(0.0, estimate_left_) * seconds_done_ / estimate_done_;
}

std::string Sweep::progress_text() const {
  const std::optional<double> left = seconds_left();
  return fmt::format(
      "{}/{}{}", done_, states_.size(),
      left >= 1 ? fmt::format(", about {} left", format_duration(left.value_or(0))) : "");
}

void Sweep::save_progress(const std::string& cell) const {
  const std::optional<double> left = seconds_left();
  folder_.save({recorder_.run().id, recorder_.run().started, this_process_id(), done_,
                std::ssize(states_), cell,
                left ? utc_timestamp(std::time(nullptr) + static_cast<int64_t>(*left)) : "",
                names_sha256_});
}

std::vector<Result> Sweep::measure(const PreparedEnvironment& prepared, const Cell& cell) {
  std::vector<Result> results;
  const auto run_once = [&] {
    CellLog log(folder_.running_log(cell.name.text()));
    results = cell.environment->is_llama_bench()
                  ? run_llama_bench_cell(cell, prepared, log)
                  : run_backend_cell(cell, prepared, machine_, log, invocation_);
    log.finish();
    if (workers_of(cell).kind != Workers::Kind::kRemote) return;
    for (Result& result : results) result.metrics.set(metric_key::kRemote, true);
  };
  if (!cell.environment->is_llama_bench()) {
    run_once();  // Bench checks the machine's load around each of its own samples.
    return results;
  }
  const Disturbance disturbance = watch_.take(run_once, workers_of(cell));
  for (Result& result : results) {
    if (result.value) result.record_load(disturbance);
  }
  return results;
}

void Sweep::run_cell(PreparedEnvironment& prepared, CellState& state) {
  const Cell& cell = *state.cell;
  const std::string name = cell.name.text();
  save_progress(name);
  const MachineLock::Held held = invocation_.lock().hold();
  invocation_.reporter().progress(fmt::format("[{}] Running {}", progress_text(), name));
  const Stopwatch stopwatch;
  StepStatus step_status;
  step_status.attempt([&] {
    ModelSource(cell.model->argument, invocation_.reporter())
        .file();  // This makes a synthetic model, or downloads one.
    state.results = measure(prepared, cell);
    for (Result& result : state.results) {
      prepared.annotate(result);
      result.metrics.set(metric_key::kLog, (folder_.path() / name).string());
    }
    folder_.store(name, {prepared.key_of(cell), state.results});
  });
  estimate_left_ -= cell.slowest_seconds();
  if (step_status.is_running()) {
    state.is_pending = false;
    ++done_;
  } else {
    state.results = unstarted_results(cell, step_status.status, step_status.reason);
  }
  // A failure may have wedged a server, and says nothing of how long cells take.
  if (Record{"", state.results}.has_failed()) {
    prepared.workers().stop();
  } else {
    seconds_done_ += stopwatch.seconds();
    estimate_done_ += cell.slowest_seconds();
  }
  invocation_.reporter().note(
      fmt::format("[{}] {}: {}", progress_text(), name, outcome_line(state.results)));
  if (since_saving_.seconds() >= kPausePerSavingSecond * saving_seconds_) save_run();
}

void Sweep::run() {
  for (CellGroup& group : groups_) {
    if (!group.is_running()) continue;
    for (CellState* state : group.states) {
      if (state->is_runnable()) group.attempt([&] { reconnect(group.prepared.workers()); });
      if (state->is_runnable() && group.is_running()) run_cell(group.prepared, *state);
    }
    group.prepared.workers().stop();
    if (!group.is_running()) leave_out(group);
  }
  save_progress("");
}

void Sweep::save_run() {
  if (!is_checked_) return;  // Before the preflight, saving would drop the resumed results.
  const Stopwatch stopwatch;
  std::vector<Result> all;
  for (const CellState& state : states_) {
    all.insert(all.end(), state.results.begin(), state.results.end());
  }
  recorder_.run().set_results(std::move(all));
  recorder_.save(std::none_of(states_.begin(), states_.end(), std::mem_fn(&CellState::is_pending)));
  saving_seconds_ = stopwatch.seconds();
  since_saving_ = {};
}

Run recorded_run(const Folder& folder, const std::vector<Cell>& cells) {
  const Progress progress = folder.progress();
  Run run{.id = progress.run_id,
          .command = RunCommand::kSweep,
          .started = progress.started,
          .complete = true};
  std::vector<Result> all;
  for (const Cell& cell : cells) {
    const std::optional<Record> record = folder.record(cell.name.text());
    if (record) all.insert(all.end(), record->results.begin(), record->results.end());
    run.complete = run.complete && record;
  }
  run.set_results(std::move(all));
  return run;
}

}  // namespace dyno::sweep
