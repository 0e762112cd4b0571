#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The vendors' memory bandwidth specifications for GPUs, looked up by name.
namespace dyno {

struct RatedGpu {
  std::string_view name;
  double gigabytes_per_second;
  int gibibytes;  // This is the largest memory size that the GPU is sold with.
  // Other names are separated by "|". If several GPUs share a name, the memory size decides.
  std::string_view aliases{};
  // Smaller memory sizes are listed only where the size tells this GPU from another.
  std::array<int, 2> smaller_gibibytes{};
};
std::span<const RatedGpu> rated_gpus();

// A GPU's name without its vendor, trademarks and punctuation. Any memory size or core count in the
// name is split off.
struct GpuName {
  std::string model;  // This is in lower case and without spaces, as in "rtx4060ti".
  std::optional<int64_t> gibibytes{};
  std::optional<int64_t> cores{};
};
GpuName parse_gpu_name(std::string_view name);

// Whether one of `words`, which are in lower case, is a whole word of `name`.
bool gpu_name_has_word(std::string_view name, std::initializer_list<std::string_view> words);

// Returns every GPU that the whole of `name` can mean. `memory_bytes`, if known, decides between
// GPUs that share a name.
std::vector<RatedGpu> match_rated_gpus(std::string_view name, int64_t memory_bytes = 0);

// Returns nothing unless exactly one GPU matches.
std::optional<double> rated_gigabytes_per_second(std::string_view name, int64_t memory_bytes = 0);

}  // namespace dyno
