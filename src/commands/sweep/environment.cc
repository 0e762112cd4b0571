#include "commands/sweep/environment.h"

#include <nlohmann/json.hpp>

#include "backends/launch/scripts.h"
#include "backends/llama_bench/command.h"
#include "backends/registry.h"
#include "backends/runtime/runtime_backend.h"
#include "backends/runtime/runtime_identity.h"
#include "base/error.h"
#include "base/os/system.h"
#include "base/reporter.h"
#include "base/sha256.h"
#include "base/text.h"
#include "commands/sweep/cell_command.h"
#include "commands/sweep/cell_results.h"
#include "commands/sweep/settings.h"
#include "results/result_json.h"

namespace dyno::sweep {
namespace {

constexpr double kBackendCheckSeconds = 60;
constexpr Key<std::string> kHostRuntime{"host.runtime"};

// The checksum covers the runtime's executable and every library that it loads.
std::string runtime_checksum(const BackendSpec& backend) {
  const Runtime runtime = find_runtime(backend);
  const Deadline deadline(kBackendCheckSeconds);
  RuntimeProcess process(runtime, deadline);
  return sha256_of(to_text(identify(process, runtime, deadline).sha256_by_file)).substr(0, 16);
}

}  // namespace

std::string program_name(const Environment& environment) {
  return environment.is_llama_bench() ? environment.llama_bench : executable_path().string();
}

void PreparedEnvironment::inspect() {
  Words candidates{program_name(environment_)};
  if (candidates.front() == kLlamaBenchProgram) candidates.emplace_back(kLlamaAppProgram);
  const HostFacts host = inspect_host({environment_.launcher}, environment_.variables, candidates);
  program_ = host.program;
  for (const auto& [name, value] : host.versions) versions_["host." + name] = value;
  if (environment_.backend.capabilities().has_runtime) {
    versions_.set(kHostRuntime, runtime_checksum(environment_.backend));
  }
  workers_.inspect(versions_);
}

void PreparedEnvironment::try_out(const Model& model, Reporter& reporter) {
  if (!environment_.is_llama_bench()) {
    return make_backend(environment_.backend, reporter)
        ->prepare(ModelSource(model.argument, reporter), Deadline(kBackendCheckSeconds));
  }
  // Some builds exit with 1 after their help, so only the text is judged.
  const CapturedOutput help = run_briefly(llama_bench_command(environment_, program_, {"--help"}));
  dialect_ = LlamaBenchDialect(help.text);
  if (!dialect_.has_flag("-m")) {
    throw Error("{} --help {} and listed no flags. It says:\n{}", program_, help.exit.describe(),
                last_lines(help.text, 8));
  }
  if (!environment_.uses_workers) return;
  if (!dialect_.has_rpc()) {
    throw Unavailable(
        "{} has no --rpc. Build it with -DGGML_RPC=ON, or give this environment rpc = false.",
        program_);
  }
  workers_.start();
  require_matching_rpc_versions();
}

// Only the client knows which versions it takes, and it says so when it lists a server's devices.
void PreparedEnvironment::require_matching_rpc_versions() const {
  if (!dialect_.lists_devices()) return;
  for (const std::unique_ptr<Worker>& worker : workers_.running()) {
    const CapturedOutput listing = run_briefly(llama_bench_command(
        environment_, program_, {"--rpc", worker->endpoint(), "--list-devices"}));
    if (reports_version_mismatch(listing.text)) {
      throw Error("{}", worker->explain(fmt::format("speaks RPC version {}, which this llama-bench "
                                                    "refuses. Build both from the same commit",
                                                    worker->handshake().version)));
    }
    const std::optional<LogFailure> failure = failure_in(listing.text);
    if (failure && failure->cause == cause::kRpc) {
      throw Error("{}", worker->explain(
                            fmt::format("answers us, with RPC version {}, but not this llama-bench "
                                        "({}). Check that both are from the same commit, and "
                                        "that a container shares the host's network",
                                        worker->handshake().version, failure->reason)));
    }
  }
}

ProcessCommand PreparedEnvironment::command_for(const Cell& cell) const {
  return environment_.is_llama_bench()
             ? llama_bench_command(cell, program_, dialect_, workers_.endpoints())
             : child_bench_command(cell, program_);
}

std::string PreparedEnvironment::key_of(const Cell& cell) const {
  EngineSettings settings = cell.settings;
  settings.erase(kDeadlineSetting);
  Json all =
      Json::array({cell.model->stamp, settings, environment_.backend.text(), environment_.launcher,
                   environment_.variables, environment_.flags, properties_to_json(versions_)});
  for (const ServerLaunch& launch : workers_.launches()) {
    all.push_back(
        Json::array({launch.link.name(), launch.link.is_direct ? launch.host.rpc_host : "",
                     launch.launcher().prefix, launch.host.flags}));
  }
  return sha256_of(to_text(all));
}

void PreparedEnvironment::annotate(Result& result) const {
  result.settings.insert(versions_.begin(), versions_.end());
  // The row has the environment's name for a label, which no longer tells the backend's device.
  BackendSpec labelled = environment_.backend;
  labelled.label = environment_.name;
  result.settings.merge(labelled.identifying_settings());
  workers_.annotate(result);
}

}  // namespace dyno::sweep
