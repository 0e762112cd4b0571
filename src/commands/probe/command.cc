#include "commands/probe/probe.h"

#include <algorithm>

#include "backends/runtime/runtime_backend.h"
#include "backends/runtime/runtime_catalog.h"
#include "base/os/environment.h"
#include "base/reporter.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/commands.h"
#include "commands/common/flag_values.h"
#include "commands/probe/gpu_probe.h"
#include "formats/mesh_llm.h"
#include "hardware/energy/counters.h"
#include "measure/invocation.h"
#include "measure/run_recorder.h"
#include "measure/step_status.h"
#include "results/run.h"

namespace dyno {
namespace {

constexpr int64_t kLargestFingerprintBytes = kMebibyte;

struct ProbeFlags {
  bool force = false;
  std::optional<std::string> read;
  std::optional<std::string> backend;
  FormatFlags output;
};

void read_fingerprint_file(const std::string& argument, Run& run) {
  const Path path = expand_home(argument);
  const std::optional<std::string> text = read_file(path, kLargestFingerprintBytes);
  if (!text) {
    throw Error("cannot read {}: {}. Give --read a file.", path.string(), describe_errno(errno));
  }
  if (std::ssize(*text) >= kLargestFingerprintBytes) {
    throw Error("{} is beyond the limit of 1 MiB for a fingerprint.", path.string());
  }
  const std::vector<DeviceFigures> devices = parse_mesh_llm(*text, path.string());
  run.set_results(imported_results(devices, path));
  run.started = devices.front().measured;
  run.machine = {};  // The file describes another machine.
}

// mesh-llm's format has no way to mark an estimate, and no place for a CPU beside GPUs.
std::string as_mesh_llm(const Run& run, Reporter& reporter) {
  std::vector<DeviceFigures> devices = summarize_devices(run.results);
  std::erase_if(devices, [&](const DeviceFigures& device) {
    const bool unmeasured = !device.p50 || device.basis == Basis::kEstimated;
    if (unmeasured) {
      reporter.warning(fmt::format("{} is left out, since it was not measured.", device.name));
    }
    return unmeasured;
  });
  if (devices.size() > 1 && devices.front().is_cpu()) devices.erase(devices.begin());
  if (devices.at(0).is_cpu()) {
    reporter.note("No GPU was measured, so the CPU is listed in its place.");
  }
  for (DeviceFigures& device : devices) {
    if (device.measured.empty()) device.measured = run.started;
  }
  return write_mesh_llm(devices);
}

bool is_shader_runtime(const std::string& kind) {
  return kind == "vulkan" || kind == "metal";
}

std::optional<BackendSpec> parse_probed_backend(const ProbeFlags& flags) {
  if (!flags.backend) return std::nullopt;
  std::optional<BackendSpec> spec = parse_runtime_spec(*flags.backend);
  const std::string text = to_lower(*flags.backend);
  const std::string kind = text.substr(0, text.find(':'));
  if (is_shader_runtime(kind)) {
    spec = BackendSpec{kind, text.substr(std::min(text.size(), kind.size() + 1))};
  }
  if (spec && (is_shader_runtime(kind) || spec->capabilities().is_own_engine) && !flags.read) {
    return spec;
  }
  throw UsageError(
      "'probe' takes --backend cpu, cuda[:DEVICE], vulkan[:N] or metal, and not with --read. "
      "Without it, every device is shown.");
}

// The fingerprint may have these GPUs from another runtime, or not at all, so it is left alone.
ProbeOutcome probe_with_shaders(const BackendSpec& spec, Invocation& invocation) {
  if (spec.kind != kShaderRuntime) {
    throw Unavailable("this system's GPUs are probed with --backend {}.", kShaderRuntime);
  }
  const MachineLock::Held held = invocation.lock().hold();
  return {{utc_timestamp(),
           {},
           probe_gpus_with({choose_runtime(spec.kind), spec.device}, invocation.reporter())}};
}

// Gives the fingerprint's rows for one backend, or else a row that says why it has none.
ProbeOutcome probe_backend(const BackendSpec& spec, const Machine& machine, Reprobe reprobe,
                           Invocation& invocation) {
  ProbeOutcome outcome;
  invocation.warn_of_unreadable_runtimes();
  StepStatus probing;
  probing.attempt([&] {
    if (is_shader_runtime(spec.kind)) {
      outcome = probe_with_shaders(spec, invocation);
      return;
    }
    const std::vector<protocol::GpuInfo> gpus = describe_runtime(find_runtime(spec)).gpus;
    outcome = obtain_fingerprint(machine, reprobe, invocation);
    std::erase_if(outcome.fingerprint.results, [&](const Result& result) {
      const std::string device = result.settings.text(setting_key::kRuntimeDevice);
      return result.backend != spec.kind ||
             (!spec.device.empty() && !device.empty() && device != gpus.at(0).name);
    });
    if (outcome.fingerprint.results.empty()) {
      throw Unavailable("the cached probe was made without it. Run 'llm-dyno probe --force'.");
    }
  });
  if (probing.is_running()) return outcome;
  return {{utc_timestamp(),
           {},
           {{.kind = ResultKind::kProbe,
             .backend = spec.kind,
             .label = spec.name(),
             .device = spec.name(),
             .test = FixedTest::kBandwidth,
             .status = probing.status,
             .reason = probing.reason,
             .unit = Unit::kGigabytesPerSecond}}}};
}

std::vector<Advice> advice_on_energy(const Machine& machine) {
  const EnergyCounters counters = find_energy_counters(machine.gpus);
  std::vector<std::string> names;
  names.reserve(counters.domains.size());
  for (const EnergyDomain& domain : counters.domains) names.push_back(domain.name);
  std::vector<Advice> advice{{AdviceCode::kEnergyCounters, "",
                              names.empty()
                                  ? "No energy counter can be read, so runs show no power."
                                  : fmt::format("Energy is read from {}.", join(names, ", "))}};
  for (const std::string& remedy : counters.remedies) {
    advice.push_back({AdviceCode::kEnergyCounters, "", remedy});
  }
  return advice;
}

ExitCode run_probe_command(const ProbeFlags& flags, Invocation& invocation) {
  const bool for_mesh_llm = equal_ignoring_case(flags.output.name.value_or(""), "mesh-llm");
  if (!for_mesh_llm) flags.output.format();
  refuse_flags("'probe --format mesh-llm'", {{"--json", for_mesh_llm && flags.output.json}});
  refuse_flags("'probe --read'", {{"--force", flags.read && flags.force}});
  const std::optional<BackendSpec> backend = parse_probed_backend(flags);
  const Machine machine = survey_machine_and_gpus(invocation.reporter());
  RunRecorder recorder(RunCommand::kProbe, machine, invocation);
  Run& run = recorder.run();
  run.complete = true;
  ProbeOutcome outcome;
  if (flags.read) {
    read_fingerprint_file(*flags.read, run);
  } else {
    const Reprobe reprobe = flags.force ? Reprobe::kAlways : Reprobe::kIfStaleOrFailed;
    outcome = backend ? probe_backend(*backend, machine, reprobe, invocation)
                      : obtain_fingerprint(machine, reprobe, invocation);
    run.set_results(outcome.fingerprint.results);
    run.advice = advice_on_energy(machine);
    // A cached probe is no new measurement: it is not stored again, and keeps its own date.
    run.started = outcome.fingerprint.measured;
    if (!outcome.cached) recorder.save(/*complete=*/true);
  }
  const bool is_missing = backend && !run.results.front().value;
  if (is_missing && for_mesh_llm) throw Error("{}", run.results.front().reason);
  if (for_mesh_llm && run.disturbance()) {
    throw Error("the machine was busy, which mesh-llm's format cannot say. Probe when it is idle.");
  }
  if (for_mesh_llm) {
    print_output(as_mesh_llm(run, invocation.reporter()), invocation.reporter());
  } else {
    flags.output.print(run, invocation.reporter());
  }
  if (outcome.cached) {
    invocation.reporter().note("These figures are cached. Measure again with --force.");
  }
  return is_missing || outcome.fingerprint.has_failure() ? kFailed : kDone;
}

}  // namespace

void add_probe_command(Command& root) {
  const auto flags = std::make_shared<ProbeFlags>();
  Command command = root.add_command(
      "probe", "Measure each device's bandwidth and arithmetic ceilings", "probe --force");
  command.flag("--force", flags->force, "Measure again, even if the figures are cached");
  command.option("--backend", "B", flags->backend,
                 "Show only cpu, or only the GPUs of cuda[:DEVICE], vulkan[:N] or metal");
  command.option("--read", "FILE", flags->read,
                 "Show mesh-llm's benchmark-fingerprint.json, and measure nothing");
  flags->output.declare(command, ", or mesh-llm");
  command.on_run([flags](Invocation& invocation) { return run_probe_command(*flags, invocation); });
}

}  // namespace dyno
