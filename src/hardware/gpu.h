#pragma once

#include <string>
#include <vector>

#include "base/os/files.h"
#include "base/reporter.h"
#include "hardware/gpu_ratings.h"

// The machine's GPUs, found without any runtime.
namespace dyno {

struct Gpu {
  std::string name;
  int64_t memory_bytes = 0;  // This is 0 if the size is unknown.
  bool unified = false;      // A unified GPU shares the system's memory.
  std::string bus{};         // This is its PCI address, as in 0000:01:00.0.

  bool operator==(const Gpu&) const = default;
};

struct GpuSurvey {
  std::vector<Gpu> gpus;
  bool is_complete = true;  // This is false if nvidia-smi failed.
};

// Lists NVIDIA's GPUs in nvidia-smi's order, and then the others by PCI address. `root` is the
// folder that holds sys/.
GpuSurvey survey_gpus(const std::string& cpu_name, int64_t system_memory_bytes, Reporter& reporter,
                      const Path& root = "/");

// Parses lines of "NAME, MEBIBYTES, BUS". A GPU that reports no size shares the system's memory.
std::vector<Gpu> parse_nvidia_smi(std::string_view listing, int64_t system_memory_bytes);

// Joins the names and counts the repeated ones, as in "8× NVIDIA A100, AMD Radeon 780M".
std::string join_gpu_names(const std::vector<Gpu>& gpus);
// Expands "8× NVIDIA A100" to that name eight times. A name without a count is returned once.
std::vector<std::string> expand_gpu_name(std::string_view name);

}  // namespace dyno
