#include "hardware/gpu_ratings.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

// clang-format off
constexpr RatedGpu kRatedGpus[] = {
    {"RTX 3060", 360, 12}, {"RTX 3060 8GB", 240, 8}, {"RTX 3060 Ti", 448, 8},
    {"RTX 3070", 448, 8}, {"RTX 3070 Ti", 608, 8},
    {"RTX 3080", 760, 10}, {"RTX 3080 12GB", 912, 12}, {"RTX 3080 Ti", 912, 12},
    {"RTX 3090", 936, 24}, {"RTX 3090 Ti", 1008, 24},
    {"RTX 4060", 272, 8}, {"RTX 4060 Ti", 288, 16, "", {8}},
    {"RTX 4070", 504, 12}, {"RTX 4070 SUPER", 504, 12},
    {"RTX 4070 Ti", 504, 12}, {"RTX 4070 Ti SUPER", 672, 16},
    {"RTX 4080", 717, 16}, {"RTX 4080 SUPER", 736, 16}, {"RTX 4090", 1008, 24, "RTX 4090 D"},
    {"RTX 5060", 448, 8}, {"RTX 5060 Ti", 448, 16, "", {8}}, {"RTX 5070", 672, 12},
    {"RTX 5070 Ti", 896, 16}, {"RTX 5080", 960, 16}, {"RTX 5090", 1792, 32},
    {"RTX A6000", 768, 48}, {"RTX 6000 Ada", 960, 48},
    {"T4", 320, 16}, {"L4", 300, 24}, {"L40", 864, 48}, {"L40S", 864, 48},
    {"A10", 600, 24}, {"A40", 696, 48}, {"V100", 900, 32, "V100 PCIe|V100 SXM2"},
    {"A100 40GB", 1555, 40, "A100 PCIe|A100 SXM|A100 SXM4"},
    {"A100 PCIe 80GB", 1935, 80, "A100"}, {"A100 SXM4 80GB", 2039, 80, "A100|A100 SXM"},
    {"H100 PCIe", 2000, 80, "H100"}, {"H100 SXM", 3350, 80, "H100|H100 SXM5|H100 HBM3"},
    {"H100 NVL", 3900, 94, "H100"}, {"H200", 4800, 140, "H200 SXM|H200 SXM5|H200 NVL"},
    {"GB10", 273, 120}, {"DGX Spark", 273, 120, "DGX Spark GB10"},
    {"RX 7800 XT", 624, 16}, {"RX 7900 XT", 800, 20}, {"RX 7900 XTX", 960, 24},
    {"RX 9070", 640, 16}, {"RX 9070 XT", 640, 16}, {"MI300X", 5300, 192, "MI300X OAM"},
    {"Strix Halo", 256, 120}, {"8060S", 256, 120},
    {"Ryzen AI Max 395", 256, 120,
     "Ryzen AI Max PRO 395|Ryzen AI Max 395 Strix Halo|Ryzen AI Max 395 w/ Radeon 8060S"},
    {"Arc A750", 512, 8}, {"Arc A770 16GB", 560, 16}, {"Arc A770 8GB", 512, 8},
    {"Arc B580", 456, 12},
    {"Apple M1", 68, 16}, {"Apple M1 Pro", 200, 32}, {"Apple M1 Max", 400, 64},
    {"Apple M1 Ultra", 800, 128},
    {"Apple M2", 100, 24}, {"Apple M2 Pro", 200, 32}, {"Apple M2 Max", 400, 96},
    {"Apple M2 Ultra", 800, 192},
    {"Apple M3", 100, 24}, {"Apple M3 Pro", 150, 36}, {"Apple M3 Ultra", 819, 512},
    {"Apple M3 Max 30-core", 300, 96, "Apple M3 Max 30", {36}},
    {"Apple M3 Max 40-core", 400, 128, "Apple M3 Max 40", {48, 64}},
    {"Apple M4", 120, 32}, {"Apple M4 Pro", 273, 64},
    {"Apple M4 Max 32-core", 410, 36, "Apple M4 Max 32"},
    {"Apple M4 Max 40-core", 546, 128, "Apple M4 Max 40", {48, 64}},
    {"Apple M5", 153, 32}, {"Apple M5 Pro", 307, 64},
    {"Apple M5 Max 32-core", 460, 36, "Apple M5 Max 32"},
    {"Apple M5 Max 40-core", 614, 128, "Apple M5 Max 40", {48, 64}}};

// These words never tell one GPU from another. "Apple" does: NVIDIA also made an M4.
constexpr std::string_view kIgnoredNameWords[] = {
    "nvidia", "geforce", "tesla", "amd", "radeon", "instinct", "intel", "r", "tm", "gpu",
    "graphics", "generation", "lhr", "lite", "hash", "rate", "fe", "founders", "edition"};
// clang-format on

// Drivers report less than a card's nominal memory, by a sixteenth where ECC takes a share.
constexpr double kMemoryTolerance = 0.075;

std::vector<std::string> words_of_name(std::string_view name) {
  std::vector<std::string> words(1);
  for (const char letter : to_lower(name)) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

// pci.ids gives "CHIP [PRODUCT]", and Mesa gives "PRODUCT (CHIP)".
std::string product_name_in(std::string_view name) {
  std::string lower = to_lower(trim(name));
  if (const size_t open = lower.find('['); open != std::string::npos && lower.ends_with(']')) {
    // Every product with this chip has the same memory system.
    const bool is_strix_halo = lower.substr(0, open).find("strix halo") != std::string::npos;
    return is_strix_halo ? "strix halo" : lower.substr(open);
  }
  for (const char* chip : {"(radv ", "(dg2", "(bmg"}) {
    if (lower.ends_with(')')) lower.resize(std::min(lower.size(), lower.find(chip)));
  }
  return lower;
}

// Removes the first "N UNIT" or "NUNIT" from `words`, and returns N.
std::optional<int64_t> take_quantity(std::vector<std::string>& words,
                                     std::initializer_list<std::string_view> units) {
  constexpr int64_t kLargestQuantity = 100'000;
  for (auto word = words.begin(); word != words.end(); ++word) {
    for (const std::string_view unit : units) {
      if (!word->ends_with(unit)) continue;
      const auto first = *word == unit && word != words.begin() ? word - 1 : word;
      const std::string digits =
          first == word ? word->substr(0, word->size() - unit.size()) : *first;
      const std::optional<int64_t> count = parse_integer(digits);
      if (!count || *count < 1 || *count > kLargestQuantity) continue;
      words.erase(first, word + 1);
      return count;
    }
  }
  return std::nullopt;
}

bool goes_by_name(const RatedGpu& gpu, const GpuName& wanted) {
  const GpuName own = parse_gpu_name(gpu.name);
  if (own.cores && wanted.cores && own.cores != wanted.cores) return false;
  const std::vector<std::string_view> aliases = split(gpu.aliases, '|');
  return own.model == wanted.model ||
         std::any_of(aliases.begin(), aliases.end(), [&](std::string_view alias) {
           return !alias.empty() && parse_gpu_name(alias).model == wanted.model;
         });
}

bool is_sold_with(const RatedGpu& gpu, double gibibytes) {
  const auto is_near = [&](int sold) {
    return std::abs(gibibytes - sold) <= kMemoryTolerance * sold;
  };
  return is_near(gpu.gibibytes) ||
         std::any_of(gpu.smaller_gibibytes.begin(), gpu.smaller_gibibytes.end(), is_near);
}

// A laptop's GeForce has the name of a desktop card, with less memory and less bandwidth.
bool may_be_laptop_variant(const RatedGpu& gpu, int64_t gibibytes) {
  return gpu.name.starts_with("RTX") && gibibytes < gpu.gibibytes &&
         !is_sold_with(gpu, static_cast<double>(gibibytes));
}

}  // namespace

std::span<const RatedGpu> rated_gpus() {
  return kRatedGpus;
}

GpuName parse_gpu_name(std::string_view name) {
  // Apple gives the count of CPU cores too, which must not pass for the GPU's.
  std::vector<std::string> words =
      words_of_name(replace_all(product_name_in(name), "core cpu", "cpucores"));
  take_quantity(words, {"cpucores"});
  GpuName parsed{"", take_quantity(words, {"gb", "gib"}), take_quantity(words, {"core", "cores"})};
  for (const std::string& word : words) {
    if (std::count(std::begin(kIgnoredNameWords), std::end(kIgnoredNameWords), word) == 0) {
      parsed.model += word;
    }
  }
  return parsed;
}

bool gpu_name_has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::vector<std::string> own = words_of_name(name);
  return std::find_first_of(own.begin(), own.end(), words.begin(), words.end()) != own.end();
}

std::vector<RatedGpu> match_rated_gpus(std::string_view name, int64_t memory_bytes) {
  const GpuName wanted = parse_gpu_name(name);
  std::vector<RatedGpu> matches;
  for (const RatedGpu& gpu : kRatedGpus) {
    if (goes_by_name(gpu, wanted)) matches.push_back(gpu);
  }
  const double gibibytes = wanted.gibibytes ? static_cast<double>(*wanted.gibibytes)
                                            : static_cast<double>(memory_bytes) / kGibibyte;
  if (matches.size() == 1) {
    if (wanted.gibibytes && may_be_laptop_variant(matches.front(), *wanted.gibibytes)) return {};
  } else if (gibibytes > 0) {
    std::erase_if(matches, [&](const RatedGpu& gpu) { return !is_sold_with(gpu, gibibytes); });
  } else {
    // "RTX 3060" is the whole name of one card, although the "RTX 3060 8GB" shares it.
    for (const RatedGpu& gpu : matches) {
      const GpuName own = parse_gpu_name(gpu.name);
      if (own.model == wanted.model && !own.gibibytes && !own.cores) return {gpu};
    }
  }
  return matches;
}

std::optional<double> rated_gigabytes_per_second(std::string_view name, int64_t memory_bytes) {
  const std::vector<RatedGpu> matches = match_rated_gpus(name, memory_bytes);
  return matches.size() == 1 ? std::optional(matches.front().gigabytes_per_second) : std::nullopt;
}

}  // namespace dyno
