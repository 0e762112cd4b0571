#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "hardware/gpu.h"

namespace dyno {
namespace {

constexpr int64_t kMostIdenticalGpus = 1024;

// The makers' figures in GB/s. A chip that comes with two memory systems has the slower one's.
// clang-format off
constexpr std::pair<std::string_view, double> kRatedBandwidths[] = {
    {"RTX 3060", 360}, {"RTX 3060 Ti", 448}, {"RTX 3070", 448}, {"RTX 3070 Ti", 608},
    {"RTX 3080", 760}, {"RTX 3080 Ti", 912}, {"RTX 3090", 936}, {"RTX 3090 Ti", 1008},
    {"RTX 4060", 272}, {"RTX 4060 Ti", 288}, {"RTX 4070", 504}, {"RTX 4070 Ti SUPER", 672},
    {"RTX 4080", 717}, {"RTX 4080 SUPER", 736}, {"RTX 4090", 1008},
    {"RTX 5060", 448}, {"RTX 5070", 672}, {"RTX 5070 Ti", 896}, {"RTX 5080", 960},
    {"RTX 5090", 1792}, {"RTX A6000", 768}, {"RTX 6000 Ada", 960},
    {"T4", 320}, {"L4", 300}, {"L40", 864}, {"L40S", 864}, {"A10", 600}, {"A40", 696},
    {"V100", 900}, {"A100", 1555}, {"A100 80GB", 1935}, {"A100 SXM4 80GB", 2039},
    {"H100", 2000}, {"H100 80GB HBM3", 3350}, {"H200", 4800}, {"GB10", 273},
    {"RX 7800 XT", 624}, {"RX 7900 XT", 800}, {"RX 7900 XTX", 960}, {"RX 9070", 640},
    {"MI300X", 5300}, {"Strix Halo", 256}, {"8060S", 256}, {"Arc A750", 512}, {"Arc A770", 512},
    {"Arc B580", 456},
    {"Apple M1", 68}, {"Apple M1 Pro", 200}, {"Apple M1 Max", 400}, {"Apple M1 Ultra", 800},
    {"Apple M2", 100}, {"Apple M2 Pro", 200}, {"Apple M2 Max", 400}, {"Apple M2 Ultra", 800},
    {"Apple M3", 100}, {"Apple M3 Pro", 150}, {"Apple M3 Max", 300}, {"Apple M3 Ultra", 819},
    {"Apple M4", 120}, {"Apple M4 Pro", 273}, {"Apple M4 Max", 410},
    {"Apple M5", 153}, {"Apple M5 Pro", 307}, {"Apple M5 Max", 460}};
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

std::optional<double> rated_gigabytes_per_second(std::string_view name) {
  const std::string words = as_words(name);
  // These share a desktop card's name and not its memory.
  for (const char* variant : {" laptop ", " mobile ", " max q "}) {
    if (words.find(variant) != std::string::npos) return std::nullopt;
  }
  std::optional<double> rated;
  size_t longest = 0;
  for (const auto& [model, bandwidth] : kRatedBandwidths) {
    if (model.size() <= longest || words.find(as_words(model)) == std::string::npos) continue;
    longest = model.size();
    rated = bandwidth;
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
