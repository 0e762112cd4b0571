#include "runner/probe.h"

#include "backends/runtime_catalog.h"
#include "backends/runtime_process.h"
#include "base/environment.h"
#include "base/progress.h"
#include "runner/machine_lock.h"

namespace dyno {
namespace {

// Several times what a machine with a large cache and many thread counts needs.
constexpr double kProbeSeconds = 120;

Fingerprint measure(const Machine& machine) {
  const Manifest manifest = choose_runtime("cpu");
  const MachineLock lock;
  show_progress("Probing memory bandwidth and arithmetic...");
  const Deadline deadline(kProbeSeconds);
  RuntimeProcess runtime(manifest, deadline);
  auto probed = runtime.ask<protocol::Probed>(protocol::Probe{free_memory_bytes() / 2}, deadline);
  runtime.finish(deadline);
  clear_progress();
  if (!roofs_from_probe(probed.results, 0)) throw Error("the probe's answer lacks a measurement");
  return {utc_timestamp(), machine.properties(), std::move(probed.results)};
}

}  // namespace

ProbeOutcome obtain_fingerprint(const Machine& machine, bool force) {
  const Path path = cache_folder() / "fingerprint.json";
  std::optional<Fingerprint> cached;
  try {
    cached = load_fingerprint(path);
  } catch (const Error& failure) {
    print_warning(failure.what());
    return {measure(machine)};
  }
  if (!force && cached && cached->describes(machine.properties()) &&
      roofs_from_probe(cached->results, 0)) {
    return {*cached, true};
  }
  const Fingerprint fingerprint = measure(machine);
  try {
    save_fingerprint(fingerprint, path);
  } catch (const Error& failure) {
    print_warning(fmt::format("{}. The machine will be probed again next time.", failure.what()));
  }
  return {fingerprint};
}

std::optional<Roofs> obtain_roofs(const Machine& machine, std::vector<Warning>& warnings) {
  try {
    const std::vector<Result> probed =
        obtain_fingerprint(machine, /*force=*/false).fingerprint.results;
    warnings.insert(warnings.end(), probed.front().warnings.begin(), probed.front().warnings.end());
    return roofs_from_probe(probed, machine.cache_bytes);
  } catch (const Error& failure) {
    warnings.push_back(
        {"no-ceiling",
         fmt::format("there is no ceiling, because the probe failed: {}", failure.what())});
    return std::nullopt;
  }
}

}  // namespace dyno
