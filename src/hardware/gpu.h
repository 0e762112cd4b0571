#pragma once

#include <string>
#include <vector>

#include "base/os/files.h"
#include "hardware/gpu_ratings.h"

// The machine's GPUs, found without any runtime.
namespace dyno {

struct Gpu {
  std::string name;
  int64_t memory_bytes = 0;  // 0 when unknown.
  bool unified = false;      // It shares the system's memory.
  std::string bus{};         // Its PCI address, as in 0000:01:00.0.

  bool operator==(const Gpu&) const = default;
};

struct GpuSurvey {
  std::vector<Gpu> gpus;
  bool is_complete = true;  // False when nvidia-smi failed.
};

// NVIDIA's as nvidia-smi lists them, then the others by their PCI address. `root` holds sys/.
GpuSurvey survey_gpus(const std::string& cpu_name, int64_t system_memory_bytes,
                      const Path& root = "/");

// Lines of "NAME, MEBIBYTES, BUS". A GPU without a figure has only the system's memory.
std::vector<Gpu> parse_nvidia_smi(std::string_view listing, int64_t system_memory_bytes);

// "8× NVIDIA A100, AMD Radeon 780M"
std::string join_gpu_names(const std::vector<Gpu>& gpus);
// "8× NVIDIA A100" is that name eight times; any other is itself once.
std::vector<std::string> expand_gpu_name(std::string_view name);

}  // namespace dyno
