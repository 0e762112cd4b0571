#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The ways in which llama.cpp lists the GPUs that it can see.
namespace dyno {

// The ggml backend that drives a device. ROCm and MUSA are builds of the CUDA backend.
enum class GpuApi { kUnknown, kCuda, kVulkan, kSycl, kMetal, kRpc };

// From the name of a backend or of a device, such as "ROCm" or "Vulkan1".
GpuApi gpu_api_of(std::string_view name);

struct ListedGpu {
  enum class Kind { kUnknown, kDiscrete, kIntegrated };

  GpuApi api = GpuApi::kUnknown;
  int64_t index = 0;  // Its number within that API, as in "CUDA1".
  std::string name{};
  Kind kind = Kind::kUnknown;
  int64_t total_bytes = 0;  // Only --list-devices gives the memory.
  int64_t free_bytes = 0;

  // A device that is known only by its id, such as "CUDA1".
  static ListedGpu with_id(std::string_view id);
  bool has_id_of(const ListedGpu& other) const { return api == other.api && index == other.index; }
};

// No machine has more. The limit keeps the work for each row of a log constant.
inline constexpr size_t kMostListedGpus = 64;

// The GPU that a line of a backend's banner, of the model loader or of --list-devices describes.
std::optional<ListedGpu> read_gpu_line(std::string_view line);

// The GPUs in llama-bench's `gpu_info` column. ik_llama.cpp and old builds put '/' between them.
std::vector<ListedGpu> read_gpu_info(std::string_view column, GpuApi api, char separator);

}  // namespace dyno
