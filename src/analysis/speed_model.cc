#include "analysis/speed_model.h"

#include <algorithm>
#include <array>

namespace dyno {
namespace {

// A term's time is its amount over one of the device's rates, times a weight. Without a rate, the
// weight is in microseconds.
struct TermGroup {
  std::string_view name;
  double Roofs::*rate;
};
constexpr std::array<TermGroup, 10> kTermGroups{{{"weights", &Roofs::bytes},
                                                 {"blocks", &Roofs::integer_operations},
                                                 {"superblocks", &Roofs::integer_operations},
                                                 {"floats", &Roofs::float_operations},
                                                 {"experts", &Roofs::integer_operations},
                                                 {"cache", &Roofs::bytes},
                                                 {"attention", &Roofs::float_operations},
                                                 {"rows", &Roofs::float_operations},
                                                 {"layers", nullptr},
                                                 {"routers", nullptr}}};
// The last is added to the first on a GPU with stacked memory, of which one sequence uses about
// half.
using GroupWeights = std::array<double, kTermGroups.size() + 1>;
constexpr double kLeastStackedBytesPerSecond = 1900e9;  // No card with GDDR has as much.

// scripts/fit_speed_model.py prints these. A row for each DeviceClass, and last our own engine's.
// clang-format off
constexpr GroupWeights kDecodeWeights[] = {
    {0.917, 0.235, 10.6, 0.118, 0.258, 1.48, 0.32, 48.3, 92.3, 16.5, 0.753},
    {1.12, 0.228, 2.56, 0.128, 0.26, 1.93, 0.338, 48.2, 159, 17.7, 0.753},
    {1.08, 0.235, 1.75, 0.128, 0.258, 1.46, 0.319, 48.2, 71.5, 16.5, 0.792},
    {1.05, 0.235, 2.05, 0.126, 0.257, 1.45, 0.307, 48.2, 80.7, 16.1, 0.753},
    {1.03, 0.234, 2.2, 0.126, 0.253, 1.21, 0.298, 48.2, 81.1, 14.5, 0.753},
    {1.06, 0.235, 2.1, 0.126, 0.258, 1.47, 0.32, 48.3, 89.8, 16.5, 0.753},
};
constexpr GroupWeights kPrefillWeights[] = {
    {0.528, 3.43, 13.8, 3.17, 0.244, 0.506, 0.338, 42.3, 33.6, 29.6, 0.107},
    {0.485, 2.05, 2.77, 0.511, 0.232, 0.506, 0.704, 41.6, 34, 29.5, 0.107},
    {0.473, 0.918, 0.696, 0.148, 0.244, 0.506, 0.322, 39.8, 34.9, 29.6, 0.111},
    {1.41, 0.626, 1.35, 0.419, 0.315, 0.514, 0.635, 41.6, 33.5, 29.7, 0.107},
    {0.292, 0.303, 1.76, 0.415, 0.14, 0.503, 0.0715, 40.4, 33.5, 29.5, 0.107},
    {0.526, 0.918, 1.76, 0.417, 0.244, 0.506, 0.335, 41.8, 33.5, 29.6, 0.107},
};
// clang-format on

}  // namespace

Terms usual_seconds(const Terms& work, const RigDevice& device, SpeedTest::Phase phase,
                    bool is_our_engine) {
  const auto& table = phase == SpeedTest::Phase::kPrefill ? kPrefillWeights : kDecodeWeights;
  GroupWeights weights =
      table[is_our_engine ? std::size(table) - 1 : static_cast<size_t>(device.kind)];
  if (!device.is_cpu() && device.rates.bytes >= kLeastStackedBytesPerSecond) {
    weights.front() += weights.back();
  }
  Terms seconds;
  for (const auto& [name, amount] : work) {
    for (size_t index = 0; index < kTermGroups.size(); ++index) {
      const TermGroup& group = kTermGroups[index];
      if (group.name != term_group(name)) continue;
      seconds[name] =
          weights[index] * amount / (group.rate == nullptr ? 1e6 : device.rates.*group.rate);
    }
  }
  return seconds;
}

double usual_error_factor(const Terms& work, const RigDevice& device, SpeedTest::Phase phase) {
  if (phase == SpeedTest::Phase::kPrefill) return 2;
  const bool is_plain =
      !work.contains("experts") && 10 * sum_of_group(work, "cache") < sum_of_group(work, "weights");
  return is_plain && !device.is_cpu() ? 1.2 : 1.4;
}

}  // namespace dyno
