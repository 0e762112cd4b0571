#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "hardware/gpu.h"

namespace dyno {
namespace {

constexpr int64_t kMostIdenticalGpus = 1024;

// The makers' figures. A chip that comes with two memory systems has the slower one's, unless its
// number of GPU cores follows.
// clang-format off
constexpr RatedGpu kRatedGpus[] = {
    {"RTX 3060", 360, 12}, {"RTX 3060 Ti", 448, 8}, {"RTX 3070", 448, 8}, {"RTX 3070 Ti", 608, 8},
    {"RTX 3080", 760, 10}, {"RTX 3080 Ti", 912, 12}, {"RTX 3090", 936, 24},
    {"RTX 3090 Ti", 1008, 24}, {"RTX 4060", 272, 8}, {"RTX 4060 Ti", 288, 16},
    {"RTX 4070", 504, 12}, {"RTX 4070 Ti", 504, 12}, {"RTX 4070 Ti SUPER", 672, 16},
    {"RTX 4080", 717, 16}, {"RTX 4080 SUPER", 736, 16}, {"RTX 4090", 1008, 24},
    {"RTX 5060", 448, 8}, {"RTX 5060 Ti", 448, 16}, {"RTX 5070", 672, 12},
    {"RTX 5070 Ti", 896, 16}, {"RTX 5080", 960, 16}, {"RTX 5090", 1792, 32},
    {"RTX A6000", 768, 48}, {"RTX 6000 Ada", 960, 48}, {"T4", 320, 16}, {"L4", 300, 24},
    {"L40", 864, 48}, {"L40S", 864, 48}, {"A10", 600, 24}, {"A40", 696, 48}, {"V100", 900, 32},
    {"A100", 1555, 40}, {"A100 80GB", 1935, 80}, {"A100 PCIe 80GB", 1935, 80},
    {"A100 SXM4 80GB", 2039, 80}, {"H100", 2000, 80}, {"H100 80GB HBM3", 3350, 80},
    {"H200", 4800, 140}, {"GB10", 273, 120}, {"DGX Spark", 273, 120}, {"RX 7800 XT", 624, 16},
    {"RX 7900 XT", 800, 20}, {"RX 7900 XTX", 960, 24}, {"RX 9070", 640, 16}, {"MI300X", 5300, 192},
    {"Strix Halo", 256, 120}, {"8060S", 256, 120}, {"Ryzen AI Max 395", 256, 120},
    {"Arc A750", 512, 8}, {"Arc A770", 512, 16}, {"Arc B580", 456, 12}, {"Apple M1", 68, 16},
    {"Apple M1 Pro", 200, 32}, {"Apple M1 Max", 400, 64}, {"Apple M1 Ultra", 800, 128},
    {"Apple M2", 100, 24}, {"Apple M2 Pro", 200, 32}, {"Apple M2 Max", 400, 96},
    {"Apple M2 Ultra", 800, 192}, {"Apple M3", 100, 24}, {"Apple M3 Pro", 150, 36},
    {"Apple M3 Max", 300, 96}, {"Apple M3 Max 40", 400, 128}, {"Apple M3 Ultra", 819, 512},
    {"Apple M4", 120, 32}, {"Apple M4 Pro", 273, 64}, {"Apple M4 Max", 410, 36},
    {"Apple M4 Max 40", 546, 128}, {"Apple M5", 153, 32}, {"Apple M5 Pro", 307, 64},
    {"Apple M5 Max", 460, 36}, {"Apple M5 Max 40", 614, 128}};
// clang-format on

// In lower case, with one space before and after each word.
std::string as_words(std::string_view name) {
  std::string words = " ";
  for (const char letter : to_lower(name) + " ") {
    const bool in_word = std::isalnum(static_cast<unsigned char>(letter)) != 0;
    if (in_word || words.back() != ' ') words += in_word ? letter : ' ';
  }
  return words;
}

}  // namespace

std::span<const RatedGpu> rated_gpus() {
  return kRatedGpus;
}

std::optional<double> rated_gigabytes_per_second(std::string_view name) {
  const std::optional<RatedGpu> rated = find_rated_gpu(name);
  return rated ? std::optional(rated->gigabytes_per_second) : std::nullopt;
}

std::optional<RatedGpu> find_rated_gpu(std::string_view name) {
  const std::string words = as_words(name);
  // These share a desktop card's name and not its memory.
  for (const char* variant : {" laptop ", " mobile ", " max q "}) {
    if (words.find(variant) != std::string::npos) return std::nullopt;
  }
  std::optional<RatedGpu> rated;
  for (const RatedGpu& gpu : kRatedGpus) {
    const bool is_closer = !rated || gpu.name.size() > rated->name.size();
    if (is_closer && words.find(as_words(gpu.name)) != std::string::npos) rated = gpu;
  }
  return rated;
}

std::string join_gpu_names(const std::vector<Gpu>& gpus) {
  std::vector<std::string> parts;
  for (auto first = gpus.begin(); first != gpus.end();) {
    const auto end =
        std::find_if(first, gpus.end(), [&](const Gpu& gpu) { return gpu.name != first->name; });
    parts.push_back(end - first > 1 ? fmt::format("{}× {}", end - first, first->name)
                                    : first->name);
    first = end;
  }
  return join(parts, ", ");
}

std::vector<std::string> expand_gpu_name(std::string_view name) {
  name = trim(name);
  const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
  const int64_t count = parse_integer(name.substr(0, digits)).value_or(0);
  const std::string_view rest = trim(name.substr(digits));
  for (const std::string_view sign : {"×", "x ", "X "}) {
    if (count < 1 || count > kMostIdenticalGpus || !rest.starts_with(sign)) continue;
    std::vector<std::string> names(static_cast<size_t>(count),
                                   std::string(trim(rest.substr(sign.size()))));
    return names;
  }
  return {std::string(name)};
}

}  // namespace dyno
