#include "analysis/prediction/speed_forecast.h"

#include <algorithm>
#include <cmath>

#include "analysis/prediction/speed_model.h"
#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

// The next three costs are assumed, not measured.
// An RPC worker's round trips on wired Ethernet add this much to each pass.
constexpr double kRpcWorkerSeconds = 1e-3;
// Each hand-over of activations between the host and a GPU takes this long.
constexpr double kHandOverSeconds = 40e-6;
// Weights cross PCIe at this rate.
constexpr double kUploadBytesPerSecond = 12e9;
// From this batch size on, llama.cpp uploads the host's weights and multiplies them on the GPU.
constexpr int kUploadedBatchTokens = 32;
// A model that is split rests on the assumed costs, so its error band is at least this wide.
constexpr double kSplitErrorFactor = 1.5;

struct PartTime {
  TimeEstimate time;
  int calibrating_results = 0;
};

PartTime time_on(const HardwareDevice& device, const Terms& work, const EngineRecord& engine,
                 SpeedTest::Phase phase) {
  const Terms prior = prior_seconds(work, device, phase, engine.capabilities());
  if (const Calibration* known = device.is_remote ? nullptr : engine.calibration(device, phase)) {
    return {known->estimate(prior), known->observation_count()};
  }
  double seconds = 0;
  for (const auto& term : prior) seconds += term.second;
  return {{seconds, prior_error_factor(work, device, phase)}};
}

// Gives the time of the layers that one device holds, including the cost of reaching that device.
PartTime time_of_part(const Placement& placement, int index, const Terms& work,
                      const EngineRecord& engine, const SpeedTest& test) {
  const HardwareDevice& device = placement.device(index);
  PartTime part = time_on(device, work, engine, test.phase);
  if (device.is_remote) part.time.seconds += kRpcWorkerSeconds;
  if (index != Placement::kHost || placement.gpu_layers() == 0) return part;
  part.time.seconds += kHandOverSeconds * (1 + 2 * placement.cpu_expert_layers());
  const HardwareDevice& gpu = placement.device(placement.device_count() - 1);
  if (test.is_prefill() && test.tokens >= kUploadedBatchTokens && !gpu.is_remote) {
    part = time_on(gpu, work, engine, test.phase);
    part.time.seconds += sum_of_group(work, term::kWeights) / kUploadBytesPerSecond;
  }
  return part;
}

// Only a GPU's bandwidth is known, so its prefill, which is bound by arithmetic, has no ceiling.
std::optional<double> predicted_ceiling(const CostModel& cost, const HardwareDevice& device,
                                        const SpeedTest& test) {
  if (!device.is_cpu() && test.is_prefill()) return std::nullopt;
  Result bounded;
  add_ceiling(test, cost,
              device.is_cpu() ? device.rates : Roofs{device.rates.bytes, HUGE_VAL, HUGE_VAL},
              bounded);
  return bounded.ceiling;
}

// The latest run gives the value. The band also covers the earlier ones, which may disagree.
void adopt_measured(const std::vector<const Result*>& runs, double error_factor,
                    SpeedForecast& forecast) {
  const Result& latest = *runs.front();
  const double speed = latest.value.value();
  Interval band = latest.interval.value_or(Interval{speed / error_factor, speed * error_factor});
  for (const Result* run : runs) {
    const Interval range = observed_range(*run);
    band = {std::min(band.low, range.low), std::max(band.high, range.high)};
  }
  forecast.basis = Basis::kMeasured;
  forecast.tokens_per_second = speed;
  forecast.error_band = band;
  forecast.measured_in = latest.id;
}

}  // namespace

SpeedForecast forecast_speed(const std::string& model, const CostModel& cost,
                             const Placement& placement, const EngineRecord& engine,
                             const SpeedTest& test) {
  TimeEstimate whole;
  int calibrating_results = INT32_MAX;
  std::vector<int> used;
  std::vector<std::string> names;
  for (int index = 0; index < placement.device_count(); ++index) {
    const Terms work = count_terms(cost, test, [&](int layer, bool routed) {
      return placement.device_of(layer, routed) == index;
    });
    if (work.empty()) continue;
    // Layers run one after another, so more devices add memory and no speed.
    const PartTime part = time_of_part(placement, index, work, engine, test);
    whole = {whole.seconds + part.time.seconds,
             std::max(whole.error_factor, part.time.error_factor)};
    calibrating_results = std::min(calibrating_results, part.calibrating_results);
    used.push_back(index);
    names.push_back(placement.device(index).name);
  }
  if (used.empty()) throw Error("{} has no weights to predict from.", model);
  const HardwareDevice& first = placement.device(used.front());
  const bool is_on_one_local_device = used.size() == 1 && !first.is_remote;
  if (!is_on_one_local_device) whole.error_factor = std::max(whole.error_factor, kSplitErrorFactor);
  const double speed = (test.is_prefill() ? test.tokens : 1) / whole.seconds;
  const Terms work = count_terms(cost, test);
  SpeedForecast forecast{.test = test,
                         .devices = join(names, " + "),
                         .basis = calibrating_results > 0 ? Basis::kCalibrated : Basis::kEstimated,
                         .tokens_per_second = speed,
                         .error_band = {speed / whole.error_factor, speed * whole.error_factor},
                         .calibrating_results = calibrating_results,
                         .work = terms_as_metrics(work)};
  if (!is_on_one_local_device) return forecast;
  forecast.ceiling = predicted_ceiling(cost, first, test);
  const std::vector<const Result*> runs = engine.find_measured(model, test, work, first.is_cpu());
  if (!runs.empty()) adopt_measured(runs, whole.error_factor, forecast);
  return forecast;
}

}  // namespace dyno
