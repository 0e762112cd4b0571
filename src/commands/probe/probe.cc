#include "commands/probe/probe.h"

#include <algorithm>

#include "backends/runtime/runtime_catalog.h"
#include "base/os/environment.h"
#include "base/reporter.h"
#include "commands/probe/gpu_probe.h"
#include "hardware/load_watch.h"
#include "measure/machine_lock.h"
#include "results/device_figures.h"

namespace dyno {
namespace {

Fingerprint measure_all(const Machine& machine, const std::string& runtime_key,
                        Invocation& invocation) {
  invocation.warn_of_unreadable_runtimes();
  const Manifest manifest = choose_runtime("cpu");
  const MachineLock::Held held = invocation.lock().hold();
  Fingerprint fingerprint{utc_timestamp(), machine.properties(), {}, machine.gpus, runtime_key};
  LoadWatch watch(machine.placement.cpus, invocation.reporter());
  Disturbance disturbance;
  try {
    disturbance = watch.take([&] {
      invocation.reporter().progress("Probing memory bandwidth and arithmetic...");
      fingerprint.results = run_probe(manifest);
    });
  } catch (const Error& failure) {
    throw Error("the probe of the CPU failed: {}", failure.what());
  }
  if (!roofs_from_probe(fingerprint.results, 0)) {
    throw Error("the probe's answer lacks a measurement");
  }
  for (Result& result : fingerprint.results) {
    result.settings.set(setting_key::kMemoryBytes, machine.memory_bytes);
    result.settings.set(setting_key::kUnified, true);
    result.settings.set(setting_key::kMeasured, fingerprint.measured);
    result.record_load(disturbance);
  }
  std::vector<Result> others;
  // A GPU keeps its own time, so only a suspension matters.
  disturbance = watch.take([&] { others = probe_gpus(machine.gpus, invocation.reporter()); },
                           {Workers::Kind::kRemote});
  for (Result& result : others) result.record_load(disturbance);
  fingerprint.results.insert(fingerprint.results.end(), others.begin(), others.end());
  invocation.reporter().clear_progress();
  return fingerprint;
}

}  // namespace

ProbeOutcome obtain_fingerprint(const Machine& machine, Reprobe reprobe, Invocation& invocation) {
  const Path path = cache_folder() / "fingerprint.json";
  const std::string runtime_key = gpu_runtime_key(machine.gpus);
  std::optional<Fingerprint> cached;
  try {
    cached = load_fingerprint(path);
  } catch (const Error& failure) {
    invocation.reporter().warning(failure.what());
    return {measure_all(machine, runtime_key, invocation)};
  }
  const bool same_machine = cached && cached->describes(machine.properties()) &&
                            cached->is_undisturbed() &&
                            !tolerated_more_load(cached->machine, machine.properties()) &&
                            (!machine.gpus_are_known || cached->has_gpus(machine.gpus)) &&
                            roofs_from_probe(cached->results, 0);
  if (same_machine && cached->gpu_runtime == runtime_key && reprobe != Reprobe::kAlways &&
      (reprobe == Reprobe::kIfStale || !cached->has_failure())) {
    return {*cached, true};
  }
  std::optional<Fingerprint>& disturbed = invocation.disturbed_fingerprint();
  const Fingerprint fingerprint =
      disturbed ? *disturbed : measure_all(machine, runtime_key, invocation);
  if (!fingerprint.is_undisturbed()) return {disturbed.emplace(fingerprint)};
  // With no GPU's figures to lose, a failure is kept too, so that not every run waits for it.
  const auto is_measured_gpu = [](const Result& result) {
    return probe_label::is_gpu(result.label) && !result.samples.empty();
  };
  if ((fingerprint.has_failure() || !machine.gpus_are_known) && same_machine &&
      std::any_of(cached->results.begin(), cached->results.end(), is_measured_gpu)) {
    return {fingerprint};
  }
  try {
    save_fingerprint(fingerprint, path);
  } catch (const Error& failure) {
    invocation.reporter().warning(
        fmt::format("{}. The machine will be probed again next time.", failure.what()));
  }
  return {fingerprint};
}

MachineRoofs obtain_roofs(const Machine& machine, std::vector<Warning>& warnings,
                          Invocation& invocation) {
  try {
    const Fingerprint fingerprint =
        obtain_fingerprint(machine, Reprobe::kIfStale, invocation).fingerprint;
    if (!fingerprint.is_undisturbed()) {
      throw Error("the machine was too busy to be probed. Run 'llm-dyno probe' when it is idle.");
    }
    const std::vector<Result>& probed = fingerprint.results;
    warnings.insert(warnings.end(), probed.front().warnings.begin(), probed.front().warnings.end());
    return machine_roofs(probed, machine.cache_bytes);
  } catch (const Error& failure) {
    warnings.push_back(
        {WarningCode::kNoCeiling, fmt::format("there is no ceiling: {}", failure.what())});
    return {};
  }
}

}  // namespace dyno
