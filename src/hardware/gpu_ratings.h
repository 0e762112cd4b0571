#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The makers' figures for GPUs, found by name.
namespace dyno {

struct RatedGpu {
  std::string_view name;
  double gigabytes_per_second;
  int gibibytes;  // The most memory that it is sold with.
  // Other names, divided by "|". A name that several GPUs share needs a memory size to decide.
  std::string_view aliases{};
  // The smaller sizes that it is sold with, where the size tells it from another GPU.
  std::array<int, 2> smaller_gibibytes{};
};
std::span<const RatedGpu> rated_gpus();

// A name without its maker, trademarks and punctuation, and with the figures taken out of it.
struct GpuName {
  std::string model;  // In lower case and without spaces, as in "rtx4060ti".
  std::optional<int64_t> gibibytes{};
  std::optional<int64_t> cores{};
};
GpuName parse_gpu_name(std::string_view name);

// Whether one of `words`, which are in lower case, is a whole word of `name`.
bool gpu_name_has_word(std::string_view name, std::initializer_list<std::string_view> words);

// Every GPU that the whole of `name` can mean. `memory_bytes`, if known, decides between GPUs that
// share a name.
std::vector<RatedGpu> match_rated_gpus(std::string_view name, int64_t memory_bytes = 0);

// Empty unless exactly one GPU matches.
std::optional<double> rated_gigabytes_per_second(std::string_view name, int64_t memory_bytes = 0);

}  // namespace dyno
