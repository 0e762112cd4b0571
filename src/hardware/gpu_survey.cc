#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/os/child_process.h"
#include "base/os/intel_drm.h"
#include "base/os/system.h"
#include "base/reporter.h"
#include "base/text.h"
#include "base/units.h"
#include "hardware/apple.h"
#include "hardware/gpu.h"

namespace dyno {
namespace {

constexpr double kNvidiaSmiSeconds = 15;
constexpr size_t kLargestListingBytes = kMebibyte;
// An APU's VRAM carve-out can be set to any size, so AMD's APUs are known by their PCI ids.
constexpr std::string_view kAmdApus =
    "1586 150e 1114 15bf 15c8 1900 1901 1681 164e 13c0 1638 1636 164c 15e7 15d8 15dd 163f 1435";

// Returns nvidia-smi's listing, which is empty if it is not installed. Returns nothing if it fails.
std::optional<std::string> ask_nvidia_smi(Reporter& reporter) {
  if (!find_program("nvidia-smi")) return "";
  std::string listing;
  try {
    const Deadline deadline(kNvidiaSmiSeconds);
    ChildProcess process({{"nvidia-smi", "--query-gpu=name,memory.total,pci.bus_id",
                           "--format=csv,noheader,nounits"},
                          {{"LC_ALL", "C"}}});
    while (const auto line = process.read_line(deadline)) {
      if (listing.append(*line).append("\n").size() > kLargestListingBytes) {
        throw Error("printed more than 1 MiB");
      }
    }
    const ProcessExit exit = process.wait(deadline);
    if (exit.succeeded()) return listing;
    throw Error("{}",
                process.explain(fmt::format("{} after '{:.200}'", exit.describe(), trim(listing))));
  } catch (const Error& failure) {
    reporter.warning(fmt::format("check the NVIDIA driver: nvidia-smi {}", failure.what()));
    return std::nullopt;
  }
}

// In pci.ids a vendor's line is followed by its devices', each after one tab.
std::string name_in_pci_ids(const Path& root, const std::string& vendor,
                            const std::string& device) {
  for (const char* place : {"usr/share/misc/pci.ids", "usr/share/hwdata/pci.ids"}) {
    const std::string table = read_file(root / place).value_or("");
    bool in_vendor = false;
    for (const std::string_view line : split(table, '\n')) {
      if (!line.empty() && line[0] != '\t' && line[0] != '#') in_vendor = line.starts_with(vendor);
      if (in_vendor && line.starts_with("\t" + device)) {
        return std::string(trim(line.substr(1 + device.size())));
      }
    }
  }
  const RatedGpu* known = usual_gpu(gpus_with_pci_id(vendor + ":" + device));
  return known == nullptr ? "GPU " + device : std::string(known->name);
}

// AMD sells several cards under one PCI id. libdrm's table tells them apart, in lines of
// "DEVICE, REVISION, NAME".
std::optional<std::string> name_in_amdgpu_ids(const Path& root, std::string_view device,
                                              std::string_view revision) {
  const std::string table = read_file(root / "usr/share/libdrm/amdgpu.ids").value_or("");
  for (const std::string_view line : split(table, '\n')) {
    const std::vector<std::string_view> fields = split(line, ',');
    if (fields.size() == 3 && equal_ignoring_case(fields[0], device) &&
        equal_ignoring_case(fmt::format("0x{}", trim(fields[1])), revision)) {
      return std::string(trim(fields[2]));
    }
  }
  return std::nullopt;
}

std::optional<Gpu> read_card(const Path& folder, int64_t system_memory_bytes, const Path& root) {
  const auto text = [&](const char* file) {
    return std::string(trim(read_file(folder / file).value_or("")));
  };
  const auto number = [&](const char* file) { return parse_integer(text(file)).value_or(0); };
  const std::map<std::string, std::string> makers{
      {"0x1002", "AMD"}, {"0x8086", "Intel"}, {"0x10de", "NVIDIA"}};
  if (!makers.contains(text("vendor")) || text("device").size() < 3) return std::nullopt;
  const std::string& maker = makers.at(text("vendor"));
  const std::string device = text("device").substr(2);
  std::error_code ignored;
  Gpu gpu{text("product_name"), 0, false,
          std::filesystem::canonical(folder, ignored).filename().string()};
  if (gpu.name.empty()) gpu.name = name_in_pci_ids(root, text("vendor").substr(2), device);
  if (!gpu.name.starts_with(maker)) gpu.name = maker + " " + gpu.name;
  if (maker == "AMD") {
    gpu.memory_bytes = number("mem_info_vram_total");
    // No discrete card that can run a model has as little VRAM as an APU's usual carve-out.
    gpu.unified = kAmdApus.find(device) != std::string_view::npos ||
                  (gpu.memory_bytes > 0 && gpu.memory_bytes <= kGibibyte);
    if (gpu.unified) gpu.memory_bytes += number("mem_info_gtt_total");
    if (!gpu.unified && gpu.name.find('/') != std::string::npos) {
      gpu.name = name_in_amdgpu_ids(root, device, text("revision")).value_or(gpu.name);
    }
  } else if (maker == "Intel") {
    // Only Intel's own builds of the drivers have these two files.
    gpu.memory_bytes =
        std::max(number("tile0/physical_vram_size_bytes"),
                 parse_integer(read_file(folder.parent_path() / "lmem_total_bytes").value_or(""))
                     .value_or(0));
    gpu.unified = gpu.memory_bytes == 0 && gpu.bus.starts_with("0000:00:");
    if (gpu.unified) gpu.memory_bytes = system_memory_bytes;
    if (gpu.memory_bytes == 0) gpu.memory_bytes = read_intel_vram_bytes(folder, root);
  }
  // The memory's size tells apart some cards that share an id.
  if (!gpu.unified && gpu.name.find('/') != std::string::npos) {
    const GpuMatches cards =
        gpus_with_pci_id(text("vendor").substr(2) + ":" + device, gpu.memory_bytes);
    if (cards.size() == 1) gpu.name = fmt::format("{} {}", maker, cards.front()->name);
  }
  return gpu;
}

}  // namespace

std::vector<Gpu> parse_nvidia_smi(std::string_view listing, int64_t system_memory_bytes) {
  std::vector<Gpu> gpus;
  for (const std::string_view line : split(listing, '\n')) {
    const std::vector<std::string_view> fields = split(line, ',');
    if (fields.size() < 3) continue;
    const std::string_view memory = trim(fields[fields.size() - 2]);
    const int64_t mebibytes = std::clamp<int64_t>(
        parse_integer(memory.substr(0, memory.find(' '))).value_or(0), 0, kGibibyte);
    const bool unified = memory.find("N/A") != std::string_view::npos ||
                         memory.find("Not Supported") != std::string_view::npos;
    std::string bus = to_lower(trim(fields.back()));
    if (bus.find(':') == 8) bus.erase(0, 4);  // nvidia-smi pads the domain to eight digits.
    gpus.push_back({std::string(trim(join({fields.begin(), fields.end() - 2}, ","))),
                    unified ? system_memory_bytes : mebibytes * kMebibyte, unified, bus});
  }
  return gpus;
}

GpuSurvey survey_gpus(const std::string& cpu_name, int64_t system_memory_bytes, Reporter& reporter,
                      const Path& root) {
  // The name is sysctl's machdep.cpu.brand_string, and the chip's GPU has no name of its own.
  if (operating_system_name() == "macos" && cpu_name.starts_with("Apple M")) {
    return {{Gpu{apple_gpu_name(cpu_name), system_memory_bytes, true}}};
  }
  const std::optional<std::string> listing = ask_nvidia_smi(reporter);
  std::vector<Gpu> gpus = parse_nvidia_smi(listing.value_or(""), system_memory_bytes);
  const bool has_nvidia_listing = !gpus.empty();
  std::map<std::string, Gpu> by_bus;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(root / "sys/class/drm", ignored)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with("card") || !parse_integer(name.substr(4))) continue;
    const std::optional<Gpu> gpu = read_card(entry.path() / "device", system_memory_bytes, root);
    if (gpu && !(has_nvidia_listing && gpu->name.starts_with("NVIDIA"))) {
      by_bus.emplace(gpu->bus + name, *gpu);
    }
  }
  for (const auto& entry : by_bus) gpus.push_back(entry.second);
  return {gpus, listing.has_value()};
}

}  // namespace dyno
