// A cell's default deadline, by the formula in docs/sweeps.md. Unlike bench's hang limit, it cannot
// learn from a pilot run, since a llama-bench cell is one process.
#include <algorithm>
#include <cmath>

#include "commands/sweep/cells.h"
#include "commands/sweep/settings.h"

namespace dyno::sweep {
namespace {

constexpr double kCellStartSeconds = 300;
constexpr double kSlowestLoadingBytesPerSecond = 50e6;
constexpr double kSlowestCellOperationsPerSecond = 10e9;
constexpr double kSlowestCellBytesPerSecond = 0.5e9;
// Large models run on large machines, so both rates are multiplied by 1 + model size / this size.
constexpr double kRateDoublingModelBytes = 4e9;
constexpr int kLlamaBenchRepetitions = 5;

}  // namespace

double Cell::slowest_seconds() const {
  const auto bytes = static_cast<double>(model->bytes);
  const double speedup = 1 + bytes / kRateDoublingModelBytes;
  const auto seconds_of = [&](const Work& work) {
    return std::max(
               (work.float_operations + work.integer_operations) / kSlowestCellOperationsPerSecond,
               work.bytes / kSlowestCellBytesPerSecond) /
           speedup;
  };
  const int depth = count(setting_name::kDepth).value_or(0);
  const int repetitions = count(setting_name::kRepetitions).value_or(kLlamaBenchRepetitions);
  // Older builds fill the KV cache again for each repetition.
  const double filling = depth == 0 ? 0 : repetitions * seconds_of(model->cost.forward(depth, 0));
  double seconds = bytes / kSlowestLoadingBytesPerSecond;
  for (const int tokens : prompt_sizes()) {
    seconds += filling + (repetitions + 1) * seconds_of(model->cost.forward(tokens, depth));
  }
  for (const int tokens : generation_sizes()) {
    seconds += filling + repetitions * seconds_of(model->cost.decode_step(tokens, depth)) * tokens;
  }
  return seconds;
}

double Cell::deadline_seconds() const {
  if (const std::optional<int> given = count(kDeadlineSetting)) return *given;
  return std::ceil(kCellStartSeconds + slowest_seconds());
}

}  // namespace dyno::sweep
