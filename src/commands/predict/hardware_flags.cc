#include "commands/predict/hardware_flags.h"

#include <algorithm>

#include "base/os/environment.h"
#include "base/units.h"
#include "commands/common/flag_values.h"
#include "commands/predict/predict.h"

namespace dyno {
namespace {

int64_t parse_gibibytes(std::string_view flag, const std::string& text) {
  return static_cast<int64_t>(parse_amount(flag, text, "GiB") * kGibibyte);
}

Hardware described_hardware(const HardwareFlags& flags) {
  if (flags.fingerprint) return hardware_from_file(expand_home(*flags.fingerprint));
  Hardware hardware{typical_host()};
  for (const std::string& name : flags.devices) {
    for (const HardwareDevice& device : named_devices(name)) {
      hardware.accelerators.push_back(device);
    }
  }
  if (flags.bandwidth) {
    const HardwareDevice device =
        device_of_class(parse_device_class(flags.device_class.value()),
                        parse_amount("--bandwidth", *flags.bandwidth, "GB/s"));
    if (device.is_cpu()) {
      hardware.host = device;
    } else {
      hardware.accelerators.push_back(device);
    }
  }
  return hardware;
}

// A value of --rpc is the name of a device, or the path of a fingerprint.
std::vector<HardwareDevice> worker_devices(const std::string& name) {
  std::error_code ignored;
  const Path path = expand_home(name);
  if (!std::filesystem::exists(path, ignored) && !name.ends_with(".json")) {
    return named_devices(name);
  }
  const Hardware hardware = hardware_from_file(path);
  return hardware.accelerators.empty() ? std::vector{hardware.host} : hardware.accelerators;
}

// Applies the flags that override a memory size or a bandwidth.
void adjust_hardware(const HardwareFlags& flags, Hardware& hardware) {
  const bool describes_cpu =
      flags.device_class && parse_device_class(*flags.device_class) == DeviceClass::kCpu;
  refuse_flags("a CPU that --bandwidth describes",
               {{"--host-bandwidth", describes_cpu && flags.host_bandwidth}});
  refuse_flags(
      "a CPU that --memory describes",
      {{"--host-memory", hardware.accelerators.empty() && flags.memory && flags.host_memory}});
  if (flags.memory) {
    const int64_t bytes = parse_gibibytes("--memory", *flags.memory);
    if (hardware.accelerators.empty()) hardware.host.memory_bytes = bytes;
    for (HardwareDevice& device : hardware.accelerators) {
      device.memory_bytes = bytes;
      device.origin = "the memory as given";
    }
  }
  if (!flags.fingerprint && flags.names_a_machine() && !hardware.accelerators.empty() &&
      hardware.accelerators.front().is_unified) {
    // The host and a GPU with unified memory share that memory.
    hardware.host.memory_bytes = hardware.accelerators.front().memory_bytes;
  }
  if (flags.host_memory) {
    hardware.host.memory_bytes = parse_gibibytes("--host-memory", *flags.host_memory);
  }
  if (flags.host_bandwidth) {
    const double bandwidth = parse_amount("--host-bandwidth", *flags.host_bandwidth, "GB/s");
    hardware.host.rates = device_of_class(DeviceClass::kCpu, bandwidth).rates;
    hardware.is_this_machine = false;
  }
  if (flags.host_bandwidth || flags.host_memory ||
      (flags.memory && hardware.accelerators.empty())) {
    hardware.host.origin = "as given";
  }
}

void add_rpc_workers(const HardwareFlags& flags, Hardware& hardware) {
  auto place = hardware.accelerators.begin();
  for (const std::string& name : flags.workers) {
    for (HardwareDevice& device : worker_devices(name)) {
      device.is_remote = true;
      place = std::next(hardware.accelerators.insert(place, device));
    }
  }
  const auto lacks_memory = [](const HardwareDevice& device) { return device.memory_bytes == 0; };
  if (hardware.accelerators.size() > 1 &&
      std::any_of(hardware.accelerators.begin(), hardware.accelerators.end(), lacks_memory)) {
    throw UsageError("layers are divided by memory, and one device's is not known. Give --memory.");
  }
}

}  // namespace

void HardwareFlags::declare(Command& command) {
  command.repeatable("--device", "NAME", devices,
                     "Such as 'M4 Pro' or '2x RTX 3090', in place of this machine");
  command.option("--bandwidth", "GBPS", bandwidth,
                 "A GPU's rated bandwidth, or a CPU's measured one");
  command.option("--device-class", "C", device_class,
                 "apple, nvidia, strix_halo, dgx_spark or cpu");
  command.option("--fingerprint", "FILE", fingerprint,
                 "Another machine's 'probe --json', or mesh-llm's");
  command.repeatable("--rpc", "NAME|FILE", workers,
                     "Add an RPC worker: a device, or a fingerprint");
  command.option("--memory", "GIB", memory, "Usable memory of each GPU, or else of the CPU");
  command.option("--host-memory", "GIB", host_memory, "Usable memory beside the GPUs");
  command.option("--host-bandwidth", "GBPS", host_bandwidth, "Its bandwidth");
}

void HardwareFlags::check() const {
  if (bandwidth.has_value() != device_class.has_value()) {
    throw UsageError("--bandwidth and --device-class go together. Give both.");
  }
  if (fingerprint && (bandwidth || !devices.empty())) {
    throw UsageError(
        "--fingerprint describes a whole machine. Leave out --device and --bandwidth.");
  }
}

Hardware HardwareFlags::resolve(const std::optional<Machine>& this_machine,
                                Invocation& invocation) const {
  Hardware hardware = names_a_machine()
                          ? described_hardware(*this)
                          : hardware_of_this_machine(this_machine.value(), invocation);
  adjust_hardware(*this, hardware);
  add_rpc_workers(*this, hardware);
  return hardware;
}

}  // namespace dyno
