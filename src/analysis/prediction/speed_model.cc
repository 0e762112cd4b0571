#include "analysis/prediction/speed_model.h"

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
    {1.1, 1.26, 3.26, 0.256, 0.29, 0.908, 21.5, 3.32e+03, 43.1, 29.1, 0.5},
    {1.12, 0.226, 2.7, 0.136, 0.257, 1.86, 0.387, 48, 158, 18.4, 0.767},
    {1.08, 0.232, 1.85, 0.136, 0.255, 1.32, 0.359, 48, 69.3, 16.9, 0.808},
    {1.06, 0.232, 2.18, 0.134, 0.253, 1.44, 0.343, 48, 77.5, 16.4, 0.767},
    {1.04, 0.231, 2.38, 0.134, 0.25, 1.18, 0.335, 48, 78.9, 14.8, 0.767},
    {1.1, 0.382, 1.72, 0.875, 0.29, 0.761, 1.21, 284, 85.6, 29, 0.5},
};
constexpr GroupWeights kPrefillWeights[] = {
    {0.608, 6.31, 6.44, 1.78, 0.723, 0.504, 1.65, 70.7, 31.4, 30.1, 0.1},
    {0.528, 2.04, 2.74, 0.506, 0.223, 0.508, 0.703, 44.9, 35.5, 29.3, 0.109},
    {0.542, 0.756, 0.686, 0.142, 0.237, 0.508, 0.327, 43.3, 36.8, 29.5, 0.113},
    {1.47, 0.617, 1.33, 0.275, 0.302, 0.516, 0.637, 45.2, 34.9, 29.6, 0.109},
    {0.305, 0.299, 1.3, 0.273, 0.138, 0.505, 0.0714, 43.9, 35, 29.4, 0.109},
    {0.495, 1.65, 1.8, 1.55, 0.591, 0.503, 1.58, 83.5, 31.7, 30, 0.1},
};
// clang-format on

}  // namespace

Terms usual_seconds(const Terms& work, const HardwareDevice& device, SpeedTest::Phase phase,
                    bool is_our_engine) {
  const auto& table = phase == SpeedTest::Phase::kPrefill ? kPrefillWeights : kDecodeWeights;
  GroupWeights weights =
      table[is_our_engine ? std::size(table) - 1 : static_cast<size_t>(device.kind)];
  if (!device.is_cpu() && device.rates.bytes >= kLeastStackedBytesPerSecond) {
    weights.front() += weights.back();
  }
  Roofs rates = device.rates;
  rates.bytes *= device.usual_share;
  Terms seconds;
  for (const auto& [name, amount] : work) {
    for (size_t index = 0; index < kTermGroups.size(); ++index) {
      const TermGroup& group = kTermGroups[index];
      if (group.name != term_group(name)) continue;
      seconds[name] = weights[index] * amount / (group.rate == nullptr ? 1e6 : rates.*group.rate);
    }
  }
  return seconds;
}

double usual_error_factor(const Terms& work, const HardwareDevice& device, SpeedTest::Phase phase) {
  if (phase == SpeedTest::Phase::kPrefill) return 2;
  const bool is_plain =
      !work.contains("experts") && 10 * sum_of_group(work, "cache") < sum_of_group(work, "weights");
  return is_plain && !device.is_cpu() ? 1.2 : 1.4;
}

}  // namespace dyno
