#include "analysis/prediction/speed_model.h"

#include <algorithm>
#include <array>

#include "model/quant/weight_layout.h"

namespace dyno {
namespace {

// A term's time is its amount divided by one of the device's rates, times a fitted weight. A group
// without a rate is a count, and its weight is in microseconds.
struct TermGroup {
  std::string_view name;
  double Roofs::*rate;
};
constexpr std::array<TermGroup, 10> kTermGroups{{{term::kWeights, &Roofs::bytes},
                                                 {term::kBlocks, &Roofs::integer_operations},
                                                 {term::kSuperblocks, &Roofs::integer_operations},
                                                 {term::kFloats, &Roofs::float_operations},
                                                 {term::kExperts, &Roofs::integer_operations},
                                                 {term::kCache, &Roofs::bytes},
                                                 {term::kAttention, &Roofs::float_operations},
                                                 {term::kRows, &Roofs::float_operations},
                                                 {term::kLayers, nullptr},
                                                 {term::kRouters, nullptr}}};
// There is a weight for each group, and one more. That one is added to the `weights` group on a GPU
// with HBM, where a single sequence reaches only about half of the bandwidth.
using GroupWeights = std::array<double, kTermGroups.size() + 1>;
// A GPU with this much bandwidth has HBM, since no card with GDDR reaches it.
constexpr double kMinHbmBytesPerSecond = 1900e9;

// scripts/fit_speed_model.py prints these tables. Each has a row for each DeviceClass, and then one
// for our CPU engine.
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

// Returns the peak integer operations that fit in the time which a weight takes to unpack in
// place. These are not fitted with the rest, since only our own engine has the term.
double unpacking_operations(const std::string& term) {
  constexpr double kWidenedType = 10;
  constexpr double kPlainType = 2;
  const std::optional<TensorType> type = find_weight_type(term.substr(term.find('/') + 1));
  return type && is_widened(*type) ? kWidenedType : kPlainType;
}

}  // namespace

Terms prior_seconds(const Terms& work, const HardwareDevice& device, SpeedTest::Phase phase,
                    const Capabilities& backend) {
  const auto& table = phase == SpeedTest::Phase::kPrefill ? kPrefillWeights : kDecodeWeights;
  GroupWeights weights =
      table[backend.is_own_cpu_engine() ? std::size(table) - 1 : static_cast<size_t>(device.kind)];
  if (!device.is_cpu() && device.rates.bytes >= kMinHbmBytesPerSecond) {
    weights.front() += weights.back();
  }
  Roofs rates = device.rates;
  rates.bytes *= device.median_share;
  Terms seconds;
  for (const auto& [name, amount] : work) {
    if (term_group(name) == term::kUnpacked) {
      seconds[name] = unpacking_operations(name) * amount / rates.integer_operations;
    }
    for (size_t index = 0; index < kTermGroups.size(); ++index) {
      const TermGroup& group = kTermGroups[index];
      if (group.name != term_group(name)) continue;
      seconds[name] = weights[index] * amount / (group.rate == nullptr ? 1e6 : rates.*group.rate);
    }
  }
  return seconds;
}

double prior_error_factor(const Terms& work, const HardwareDevice& device, SpeedTest::Phase phase) {
  if (phase == SpeedTest::Phase::kPrefill) return 2;
  const bool is_plain = !work.contains(term::kExperts) &&
                        10 * sum_of_group(work, term::kCache) < sum_of_group(work, term::kWeights);
  return is_plain && !device.is_cpu() ? 1.2 : 1.4;
}

}  // namespace dyno
