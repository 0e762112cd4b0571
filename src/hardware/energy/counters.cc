#include "hardware/energy/counters.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "base/os/environment.h"
#include "base/text.h"

namespace dyno {
namespace {

std::set<Path> entries_of(const Path& folder) {
  std::error_code ignored;
  return {std::filesystem::directory_iterator(folder, ignored), {}};
}

std::string attribute_text(const Path& file) {
  return std::string(trim(read_file(file).value_or("")));
}

// sysfs counts in microjoules and microwatts. A driver that cannot read its sensor gives 0.
std::optional<double> read_millionths(const Path& file) {
  const int64_t count = parse_integer(attribute_text(file)).value_or(0);
  return count > 0 ? std::optional(1e-6 * static_cast<double>(count)) : std::nullopt;
}

// The cores and the integrated GPU lie inside a package, and memory outside it. "psys" spans all of
// them, and intel-rapl-mmio repeats the packages, so neither is read.
void add_rapl(const Path& sysfs, bool has_packages_already, EnergyCounters& counters) {
  bool is_denied = false;
  for (const Path& zone : entries_of(sysfs / "class/powercap")) {
    if (!zone.filename().string().starts_with("intel-rapl:")) continue;
    const std::string name = attribute_text(zone / "name");
    if (name != "dram" && (has_packages_already || !name.starts_with("package"))) continue;
    const Path file = zone / "energy_uj";
    is_denied |= !read_file(file) && errno == EACCES;
    if (!read_millionths(file)) continue;
    counters.domains.push_back(
        {.name = "RAPL " + name,
         .read = [file] { return read_millionths(file); },
         .wrap_joules = read_millionths(zone / "max_energy_range_uj").value_or(0)});
  }
  if (!is_denied) return;
  counters.remedies.push_back(fmt::format(
      "Only root may read the processor's energy, because it can reveal what other users compute. "
      "To allow everyone until the next boot:\nsudo chmod a+r "
      "{}/class/powercap/intel-rapl:*/energy_uj",
      shell_word(sysfs.string())));
}

// A card has only one of amdgpu's two sensors. Intel's first channel is the whole card, and its
// second the package within it.
std::optional<EnergyDomain> gpu_sensor(const Path& sensors, const std::vector<Gpu>& gpus) {
  const std::string driver = attribute_text(sensors / "name");
  const bool is_amd = driver == "amdgpu";
  if (!is_amd && driver != "xe" && driver != "i915") return std::nullopt;
  std::error_code ignored;
  const std::string bus = std::filesystem::canonical(sensors / "device", ignored).filename();
  const bool is_integrated = std::any_of(
      gpus.begin(), gpus.end(), [&](const Gpu& gpu) { return gpu.bus == bus && gpu.unified; });
  if (is_integrated && !is_amd) return std::nullopt;
  for (const char* sensor :
       {is_amd ? "power1_average" : "energy1_input", is_amd ? "power1_input" : "energy2_input"}) {
    const Path file = sensors / sensor;
    if (!read_millionths(file)) continue;
    return EnergyDomain{
        .name = fmt::format("{} {}", driver, is_integrated ? "APU" : bus),
        .reading = is_amd ? EnergyDomain::Reading::kWatts : EnergyDomain::Reading::kJoules,
        .is_discrete_gpu = !is_integrated,
        .read = [file] { return read_millionths(file); }};
  }
  return std::nullopt;
}

// nvidia-smi leaves the maker out of some names, such as "Tesla T4".
bool may_be_nvidia(const Gpu& gpu) {
  return !gpu.name.starts_with("AMD") && !gpu.name.starts_with("Intel") &&
         !gpu.name.starts_with("Apple");
}

}  // namespace

EnergyCounters find_sysfs_counters(const std::vector<Gpu>& gpus, const Path& sysfs) {
  std::vector<EnergyDomain> cards;
  bool has_apu = false;  // An APU's sensor covers its CPU too.
  for (const Path& sensors : entries_of(sysfs / "class/hwmon")) {
    if (const std::optional<EnergyDomain> card = gpu_sensor(sensors, gpus)) {
      has_apu |= !card->is_discrete_gpu;
      cards.push_back(*card);
    }
  }
  EnergyCounters counters;
  add_rapl(sysfs, has_apu, counters);
  if (counters.domains.empty() && counters.remedies.empty() && !has_apu) {
    counters.remedies.emplace_back(
        "The processor's energy needs Linux on x86-64, outside a virtual machine, with its RAPL "
        "driver:\nsudo modprobe intel_rapl_msr");
  }
  counters.domains.insert(counters.domains.end(), cards.begin(), cards.end());
  return counters;
}

EnergyCounters find_energy_counters(const std::vector<Gpu>& gpus) {
  const std::string sysfs = environment_variable("LLM_DYNO_SYSFS");
  EnergyCounters counters = find_sysfs_counters(gpus, sysfs.empty() ? "/sys" : sysfs);
  if (std::any_of(gpus.begin(), gpus.end(), may_be_nvidia)) {
    const EnergyCounters nvidia = find_nvml_counters();
    counters.domains.insert(counters.domains.end(), nvidia.domains.begin(), nvidia.domains.end());
    counters.remedies.insert(counters.remedies.end(), nvidia.remedies.begin(),
                             nvidia.remedies.end());
  }
  return counters;
}

}  // namespace dyno
