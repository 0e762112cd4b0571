#include <fmt/format.h>

#include "base/os/shared_library.h"
#include "hardware/energy/counters.h"

namespace dyno {

// Polled power is not used, because on some cards it covers only a quarter of the time.
EnergyCounters find_nvml_counters() {
  // Each function returns 0 for success. The library stays initialized until the process ends.
  using Initialize = int (*)();
  using CountDevices = int (*)(unsigned* count);
  using FindDevice = int (*)(unsigned index, void** device);
  using ReadEnergy = int (*)(void* device, unsigned long long* millijoules);

  EnergyCounters missing{
      {},
      {"An NVIDIA card's energy needs the driver's libnvidia-ml.so.1, and a card "
       "of the Volta generation or later."}};
  const std::optional<SharedLibrary> nvml = SharedLibrary::load("libnvidia-ml.so.1");
  if (!nvml) return missing;
  const auto initialize = nvml->function<Initialize>("nvmlInit_v2");
  const auto count_devices = nvml->function<CountDevices>("nvmlDeviceGetCount_v2");
  const auto find_device = nvml->function<FindDevice>("nvmlDeviceGetHandleByIndex_v2");
  const auto read_energy = nvml->function<ReadEnergy>("nvmlDeviceGetTotalEnergyConsumption");
  unsigned count = 0;
  if (initialize == nullptr || count_devices == nullptr || find_device == nullptr ||
      read_energy == nullptr || initialize() != 0 || count_devices(&count) != 0) {
    return missing;
  }
  EnergyCounters counters;
  for (unsigned index = 0; index < count; ++index) {
    void* device = nullptr;
    if (find_device(index, &device) != 0) continue;
    const auto read = [device, read_energy]() -> std::optional<double> {
      unsigned long long millijoules = 0;
      if (read_energy(device, &millijoules) != 0 || millijoules == 0) return std::nullopt;
      return 1e-3 * static_cast<double>(millijoules);
    };
    if (!read()) continue;
    counters.domains.push_back(
        {.name = fmt::format("NVML GPU {}", index), .is_discrete_gpu = true, .read = read});
  }
  if (counters.domains.size() < count) counters.remedies = missing.remedies;
  return counters;
}

}  // namespace dyno
