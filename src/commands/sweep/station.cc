#include "commands/sweep/station.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "backends/llama_bench/command.h"
#include "backends/runtime/runtime_backend.h"
#include "backends/runtime/runtime_identity.h"
#include "base/error.h"
#include "base/os/system.h"
#include "base/sha256.h"
#include "base/text.h"
#include "commands/sweep/cell_command.h"
#include "formats/failure_signs.h"
#include "results/result_json.h"

namespace dyno::sweep {
namespace {

constexpr double kBackendCheckSeconds = 60;

void add_under(const std::string& prefix, const Properties& own, Properties& all) {
  for (const auto& [name, value] : own) all[fmt::format("{}.{}", prefix, name)] = value;
}

}  // namespace

std::string Station::program_name() const {
  return environment_.is_llama_bench() ? environment_.llama_bench : executable_path().string();
}

void Station::inspect_all() {
  Words candidates{program_name()};
  if (program_name() == "llama-bench") candidates.emplace_back("llama");
  const PlaceFacts own = inspect({environment_.launcher}, environment_.variables, candidates);
  program_ = own.program;
  add_under("host", own.versions, versions_);
  if (const auto choice = parse_runtime_choice(environment_.backend)) {
    const Runtime runtime = choice->find();
    const Deadline deadline(kBackendCheckSeconds);
    RuntimeProcess process(runtime, deadline);
    versions_["host.runtime"] =
        sha256_of(to_text(identify(process, runtime, deadline).sha256_by_file)).substr(0, 16);
  }
  for (size_t index = 0; environment_.uses_workers && index < plan_.workers.size(); ++index) {
    try {
      PlaceFacts facts =
          inspect(recipe(index).place(), environment_.variables, recipe(index).candidates());
      server_programs_.push_back(facts.program);
      facts.versions["host"] = plan_.workers[index].host;
      add_under(fmt::format("worker{}", index + 1), facts.versions, versions_);
    } catch (const Error& failure) {
      throw Error("the worker {}: {}", plan_.workers[index].host, failure.what());
    }
  }
}

void Station::try_out(const Model& model) {
  if (!environment_.is_llama_bench()) {
    return make_backend(environment_.backend, /*named=*/true)
        ->prepare(ModelSource(model.argument), Deadline(kBackendCheckSeconds));
  }
  // Some builds exit with 1 after their help.
  const Outcome outcome = run_briefly(environment_command(environment_, program_, {"--help"}));
  help_ = outcome.output;
  if (help_line(help_, "-m").empty()) {
    throw Error("{} --help {} and listed no flags. It says:\n{}", program_, outcome.exit.describe(),
                last_lines(help_, 8));
  }
  if (!environment_.uses_workers) return;
  if (help_.find("--rpc") == std::string::npos) {
    throw Unavailable(
        "{} has no --rpc. Build it with -DGGML_RPC=ON, or give this environment rpc = false.",
        program_);
  }
  start_workers();
  require_matching_versions();
}

// Only the client knows which versions it takes, and it says so when it lists a server's devices.
void Station::require_matching_versions() const {
  if (help_.find("--list-devices") == std::string::npos) return;
  for (const std::unique_ptr<Worker>& worker : workers_) {
    const Outcome outcome = run_briefly(environment_command(
        environment_, program_, {"--rpc", worker->endpoint(), "--list-devices"}));
    const std::optional<LogFailure> failure = failure_in(outcome.output);
    if (outcome.output.find("version mismatch") != std::string::npos) {
      throw Error("{}", worker->explain(fmt::format("speaks RPC version {}, which this llama-bench "
                                                    "refuses. Build both from the same commit",
                                                    worker->handshake().version)));
    }
    if (failure && failure->cause == "rpc") {
      throw Error("{}", worker->explain(
                            fmt::format("answers us, with RPC version {}, but not this llama-bench "
                                        "({}). Check that both are from the same commit, and "
                                        "that a container shares the host's network",
                                        worker->handshake().version, failure->reason)));
    }
  }
}

void Station::start_workers() {
  stop_workers();
  try {
    for (size_t index = 0; index < server_programs_.size(); ++index) {
      workers_.push_back(std::make_unique<Worker>(recipe(index), server_programs_[index]));
    }
    for (const std::unique_ptr<Worker>& worker : workers_) worker->await_ready();
  } catch (...) {
    stop_workers();
    throw;
  }
}

void Station::stop_workers() {
  for (const std::unique_ptr<Worker>& worker : workers_) worker->begin_stopping();
  workers_.clear();
}

bool Station::has_all_workers() const {
  return workers_.size() == server_programs_.size() &&
         std::all_of(workers_.begin(), workers_.end(), std::mem_fn(&Worker::is_alive));
}

Words Station::endpoints() const {
  Words all;
  for (const std::unique_ptr<Worker>& worker : workers_) all.push_back(worker->endpoint());
  return all;
}

ProcessCommand Station::command_for(const Cell& cell) const {
  return cell_command(cell, program_, help_, endpoints());
}

std::string Station::key_of(const Cell& cell) const {
  std::map<std::string, std::string> settings = cell.settings;
  settings.erase("deadline_secs");
  Json all =
      Json::array({cell.model->stamp, settings, environment_.backend, environment_.launcher,
                   environment_.variables, environment_.flags, properties_to_json(versions_)});
  for (size_t index = 0; index < server_programs_.size(); ++index) {
    const WorkerHost& worker = plan_.workers[index];
    all.push_back(Json::array({plan_.link.name(), plan_.link.is_direct ? worker.rpc_host : "",
                               recipe(index).place().launcher, worker.flags}));
  }
  return sha256_of(to_text(all));
}

void Station::annotate(Result& result) const {
  result.settings.insert(versions_.begin(), versions_.end());
  if (!environment_.uses_workers) return;
  result.settings.set(setting_key::kLink, plan_.link.name());
  result.settings.set(setting_key::kWorkers, std::ssize(plan_.workers));
  for (size_t index = 0; index < workers_.size(); ++index) {
    const Handshake& handshake = workers_[index]->handshake();
    result.settings[fmt::format("worker{}.rpc_version", index + 1)] = handshake.version;
    result.metrics[fmt::format("worker{}.round_trip_ms", index + 1)] =
        1e3 * handshake.round_trip_seconds;
  }
}

}  // namespace dyno::sweep
