#include "commands/sweep/sweep.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <set>

#include "backends/llama_bench/command.h"
#include "base/os/interrupt.h"
#include "base/progress.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/sweep/cell_command.h"
#include "commands/sweep/cell_run.h"
#include "commands/sweep/old_logs.h"
#include "measure/machine_lock.h"
#include "model/library/model_source.h"

namespace dyno::sweep {
namespace {

constexpr double kReconnectPauseSeconds = 2;
// The database takes the whole run each time, so a large one is saved more seldom.
constexpr double kPausePerSavingSecond = 20;

// Any launcher that we do not know, and an RPC worker on this machine, may be no child of ours.
Workers workers_of(const Cell& cell) {
  const Words& launcher = cell.environment->launcher;
  if (launcher.empty() && !cell.name.uses_rpc) return {};
  const bool is_remote = workers_behind(launcher) == Workers::Kind::kRemote;
  return {is_remote ? Workers::Kind::kRemote : Workers::Kind::kContainer};
}

std::string outcome_line(const std::vector<Result>& results) {
  Words parts;
  for (const Result& result : results) {
    if (!result.value) {
      return fmt::format("{}{}{}", join(parts, ", "), parts.empty() ? "" : "; then ",
                         result.reason);
    }
    parts.push_back(fmt::format("{} {} tok/s{}", result.test, format_number(*result.value),
                                result.is_disturbed() ? " (the machine was busy)" : ""));
  }
  return join(parts, ", ");
}

}  // namespace

Sweep::Sweep(const Plan& plan, const std::vector<Cell>& cells, RunRecorder& recorder,
             bool retries_failed)
    : plan_(plan),
      recorder_(recorder),
      retries_failed_(retries_failed),
      folder_(plan.results),
      watch_(survey_machine().placement.cpus) {
  slots_.reserve(cells.size());
  std::string names;
  for (const Cell& cell : cells) {
    if (posts_.empty() || &posts_.back().station.environment() != cell.environment) {
      posts_.emplace_back(plan, *cell.environment);
    }
    posts_.back().slots.push_back(&slots_.emplace_back(Slot{&cell}));
    names += cell.name.text() + "/";
  }
  names_sha256_ = sha256_of(names);
}

// An environment that cannot be inspected keeps what it has.
void Sweep::recall(const Post& post, Slot& slot) {
  const std::string name = slot.cell->name.text();
  std::optional<Record> record = folder_.record(name);
  if (record) {
    folder_.settle_log(name);
  } else if (std::vector<Result> adopted = adopted_results(*slot.cell, folder_.path());
             !adopted.empty()) {
    record = {post.station.key_of(*slot.cell), std::move(adopted)};
    std::error_code ignored;
    std::filesystem::remove(folder_.running_log(name), ignored);
    if (post.is_running()) folder_.store(name, *record);
  }
  if (!record) return;
  slot.is_pending = (post.is_running() && record->key != post.station.key_of(*slot.cell)) ||
                    (retries_failed_ && record->has_failed()) ||
                    (post.is_running() && record->is_disturbed());
  replaces_results_ = replaces_results_ || slot.is_pending;
  if (!slot.is_pending) slot.results = std::move(record->results);
}

void Sweep::give_up(Post& post) {
  for (Slot* slot : post.slots) {
    if (!slot->is_runnable()) continue;
    slot->results = unstarted_results(*slot->cell, post.status, post.reason);
    weight_left_ -= slot->cell->slowest_seconds();
  }
  print_error(fmt::format("{} is left out: {}", post.station.environment().name, post.reason));
}

void Sweep::check(Post& post) {
  const std::string& name = post.station.environment().name;
  show_progress(fmt::format("Checking {}", name));
  post.attempt([&] { post.station.inspect_all(); });
  int64_t pending = 0;
  for (Slot* slot : post.slots) {
    recall(post, *slot);
    ++(slot->is_pending ? pending : done_);
    if (slot->is_pending) weight_left_ += slot->cell->slowest_seconds();
  }
  if (pending > 0) post.attempt([&] { post.station.try_out(*post.slots.front()->cell->model); });
  post.station.stop_workers();
  if (!post.is_running()) return give_up(post);
  std::set<std::string> remarks;
  for (Slot* slot : post.slots) {
    if (!slot->is_pending) continue;
    StepStatus command;
    command.attempt([&] { post.station.command_for(*slot->cell); });
    if (command.is_running()) continue;
    slot->results = unstarted_results(*slot->cell, command.status, command.reason);
    weight_left_ -= slot->cell->slowest_seconds();
    --pending;
    if (remarks.insert(command.reason).second) {
      print_error(fmt::format("some cells of {} are left out: {}", name, command.reason));
    }
  }
  if (const Words unused = unused_settings(*post.slots.front()->cell); !unused.empty()) {
    print_warning(
        fmt::format("{} runs without {}, which only llama-bench has.", name, join(unused, ", ")));
  }
  print_note(fmt::format("{}: {} of {} cells to run", name, pending, post.slots.size()));
}

size_t Sweep::preflight() {
  folder_.claim();
  if (plan_.link.is_direct && !plan_.workers.empty()) {
    print_warning(
        "the link is direct: while the sweep runs, whoever can reach a worker's address can use "
        "its RPC server, which asks for no password.");
  }
  Progress earlier = folder_.progress();
  Run& run = recorder_.run();
  const Run fresh = run;
  // A sweep that goes on is the same run. One that repeats cells, or has others, leaves that run
  // whole in history.
  if (!earlier.run_id.empty()) {
    run.id = earlier.run_id;
    run.started = earlier.started;
  }
  for (Post& post : posts_) check(post);
  if (replaces_results_ || earlier.names_sha256 != names_sha256_) run = fresh;
  is_checked_ = true;
  save_progress("");
  return std::count_if(slots_.begin(), slots_.end(), std::mem_fn(&Slot::is_runnable));
}

bool Sweep::has_left_out_cells() const {
  return std::any_of(slots_.begin(), slots_.end(),
                     [](const Slot& slot) { return slot.is_pending && !slot.is_runnable(); });
}

void Sweep::reconnect(Station& station) const {
  const Stopwatch waiting;
  for (bool has_said = false; !station.has_all_workers(); has_said = true) {
    try {
      station.start_workers();
    } catch (const Error& failure) {
      if (waiting.seconds() >= plan_.link.reconnect_seconds) throw;
      if (!has_said) {
        print_warning(
            fmt::format("trying again for {} s: {}", plan_.link.reconnect_seconds, failure.what()));
      }
      pause_for(kReconnectPauseSeconds);
    }
  }
}

std::optional<double> Sweep::seconds_left() const {
  if (weight_timed_ <= 0) return std::nullopt;
  return std::max(0.0, weight_left_) * seconds_timed_ / weight_timed_;
}

std::string Sweep::progress_text() const {
  const std::optional<double> left = seconds_left();
  return fmt::format(
      "{}/{}{}", done_, slots_.size(),
      left >= 1 ? fmt::format(", about {} left", format_duration(left.value_or(0))) : "");
}

void Sweep::save_progress(const std::string& cell) const {
  const std::optional<double> left = seconds_left();
  folder_.save({recorder_.run().id, recorder_.run().started, getpid(), done_, std::ssize(slots_),
                cell, left ? utc_timestamp(std::time(nullptr) + static_cast<int64_t>(*left)) : "",
                names_sha256_});
}

void Sweep::run_slot(Station& station, Slot& slot) {
  const Cell& cell = *slot.cell;
  const std::string name = cell.name.text();
  save_progress(name);
  const MachineLock lock;
  show_progress(fmt::format("[{}] Running {}", progress_text(), name));
  const Stopwatch stopwatch;
  StepStatus step_status;
  step_status.attempt([&] {
    ModelSource(cell.model->argument).file();
    const auto run_once = [&] {
      slot.results = run_cell(cell, station, folder_.running_log(name));
    };
    if (cell.environment->is_llama_bench()) {
      const Disturbance disturbance = watch_.take(run_once, workers_of(cell));
      for (Result& result : slot.results) {
        if (result.value) result.record_load(disturbance);
      }
    } else {
      run_once();  // It runs `bench`, which checks each of its own samples.
    }
    for (Result& result : slot.results)
      result.metrics.set(metric_key::kLog, (folder_.path() / name).string());
    folder_.store(name, {station.key_of(cell), slot.results});
  });
  weight_left_ -= cell.slowest_seconds();
  if (step_status.is_running()) {
    slot.is_pending = false;
    ++done_;
  } else {
    slot.results = unstarted_results(cell, step_status.status, step_status.reason);
  }
  // A failure may have wedged a server, and says nothing of how long cells take.
  if (Record{"", slot.results}.has_failed()) {
    station.stop_workers();
  } else {
    seconds_timed_ += stopwatch.seconds();
    weight_timed_ += cell.slowest_seconds();
  }
  print_note(fmt::format("[{}] {}: {}", progress_text(), name, outcome_line(slot.results)));
  if (since_saving_.seconds() >= kPausePerSavingSecond * saving_seconds_) save_run();
}

void Sweep::run() {
  for (Post& post : posts_) {
    if (!post.is_running()) continue;
    for (Slot* slot : post.slots) {
      if (slot->is_runnable()) post.attempt([&] { reconnect(post.station); });
      if (slot->is_runnable() && post.is_running()) run_slot(post.station, *slot);
    }
    post.station.stop_workers();
    if (!post.is_running()) give_up(post);
  }
  save_progress("");
}

void Sweep::save_run() {
  if (!is_checked_) return;  // It would replace the stored run with a part of it.
  const Stopwatch stopwatch;
  std::vector<Result> all;
  for (const Slot& slot : slots_) all.insert(all.end(), slot.results.begin(), slot.results.end());
  recorder_.run().set_results(std::move(all));
  recorder_.save(std::none_of(slots_.begin(), slots_.end(), std::mem_fn(&Slot::is_pending)));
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
