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
    {1, 1, 1, 0.1, 1, 1, 2, 50, 20, 20},
    {1, 1, 1, 0.1, 1, 1, 2, 50, 20, 20},
    {1, 1, 1, 0.1, 1, 1, 2, 50, 20, 20},
    {1, 1, 1, 0.1, 1, 1, 2, 50, 20, 20},
    {1, 1, 1, 0.1, 1, 1, 2, 50, 20, 20},
    {1, 1, 1, 0.1, 1, 1, 2, 50, 20, 20},
};
constexpr GroupWeights kPrefillWeights[] = {
    {1, 1, 1, 1, 1, 1, 2, 50, 20, 20},
    {1, 1, 1, 1, 1, 1, 2, 50, 20, 20},
    {1, 1, 1, 1, 1, 1, 2, 50, 20, 20},
    {1, 1, 1, 1, 1, 1, 2, 50, 20, 20},
    {1, 1, 1, 1, 1, 1, 2, 50, 20, 20},
    {1, 1, 1, 1, 1, 1, 2, 50, 20, 20},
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
