#include "analysis/prediction/speed_forecast.h"

#include <algorithm>
#include <cmath>

#include "analysis/prediction/speed_model.h"
#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"

namespace dyno {
namespace {

// From this batch size on, llama.cpp uploads the host's weights and multiplies them on the GPU.
constexpr int kUploadedBatchTokens = 32;
// The next three widen a band by a judgement, since nothing has been published to fit them to.
constexpr double kGuessedDeviceFactor = 1.25;
constexpr double kUnknownArchitectureFactor = 1.5;
// A model that is split between the host and a GPU has a band of at least this.
constexpr double kMinOffloadErrorFactor = 1.5;

// With LLM_DYNO_FIT_INPUTS set, a speed has metrics with this prefix.
constexpr std::string_view kFitInputPrefix = "fit_";

// The work that one device does, with what it takes to reach that device.
struct Part {
  const HardwareDevice* device;
  Terms work;
  Terms link{};
  double share = 1;  // Only this share of its time passes while no other device works.
};

// Gives the first GPU that is not an RPC worker, or null.
const HardwareDevice* first_local_gpu(const Placement& placement) {
  for (int index = 1; index < placement.device_count(); ++index) {
    if (!placement.device(index).is_remote) return &placement.device(index);
  }
  return nullptr;
}

void link_host_part(const Placement& placement, const SpeedTest& test, double passes, Part& part) {
  const HardwareDevice* gpu = first_local_gpu(placement);
  if (gpu == nullptr) return;
  part.link[link_term::kHandOvers] = passes * (1 + 2 * placement.cpu_expert_layers());
  if (!test.is_prefill() || test.tokens < kUploadedBatchTokens) return;
  part.device = gpu;
  part.link[link_term::kUploads] = sum_of_group(part.work, term::kWeights);
}

// Layers run one after another, so more devices add memory and no speed to decode. Only the batches
// of a long prompt can follow each other through several GPUs.
std::vector<Part> parts_of(const CostModel& cost, const Placement& placement,
                           const SpeedTest& test) {
  const int64_t ubatch = placement.serving().ubatch;
  const double passes =
      test.is_prefill() ? std::ceil(test.tokens / static_cast<double>(ubatch)) : 1;
  std::vector<Part> parts;
  for (int index = 0; index < placement.device_count(); ++index) {
    const auto holds = [&](int layer, bool routed) {
      return placement.device_of(layer, routed) == index;
    };
    Part part{&placement.device(index), count_terms(cost, test, holds, ubatch)};
    if (part.work.empty()) continue;
    if (part.device->is_remote) {
      part.link[link_term::kRoundTrips] = passes;
    } else if (index == Placement::kHost && placement.gpu_layers() > 0) {
      link_host_part(placement, test, passes, part);
    } else if (!parts.empty() && parts.back().device != &placement.device(Placement::kHost)) {
      part.link[link_term::kHandOvers] = passes;
    }
    parts.push_back(std::move(part));
  }
  const auto stages = static_cast<double>(parts.size());
  for (Part& part : parts) {
    // Published speeds on two Vulkan cards show little overlap.
    const bool overlaps = part.device->api == GpuApi::kCuda || part.device->api == GpuApi::kRocm;
    if (placement.is_pipelined() && overlaps) {
      part.share = (passes + stages - 1) / (passes * stages);
    }
  }
  return parts;
}

double sum_of(const Terms& terms) {
  double sum = 0;
  for (const auto& term : terms) sum += term.second;
  return sum;
}

// Adds up the parts' times, and keeps what scripts/fit_speed_model.py needs to know of them.
class PassTime {
 public:
  PassTime(const EngineRecord& engine, SpeedTest::Phase phase, bool is_split)
      : engine_(engine), phase_(phase), is_split_(is_split) {}

  void add(const Part& part) {
    const HardwareDevice& device = *part.device;
    const Calibration* known = device.is_remote ? nullptr : engine_.calibration(device, phase_);
    // A calibration corrects the factors for a whole model on one device.
    const SpeedModel model(device, phase_, engine_.capabilities(), is_split_ && known == nullptr);
    const Terms prior = model.seconds(part.work);
    const std::string errors = error_class(part.work, device, is_split_);
    TimeEstimate own{sum_of(prior), prior_error_factor(errors, phase_) *
                                        (device.is_guessed ? kGuessedDeviceFactor : 1)};
    if (known != nullptr) own = known->estimate(prior);
    time.seconds += part.share * (own.seconds + sum_of(model.seconds(part.link)));
    time.error_factor = std::max(time.error_factor, own.error_factor);
    calibrating_results =
        std::min(calibrating_results, known == nullptr ? 0 : known->observation_count());
    Terms all = part.work;
    all.insert(part.link.begin(), part.link.end());
    for (const auto& [cost, seconds] : model.peak_seconds(all)) {
      const std::string key = fmt::format("{}{}/{}", kFitInputPrefix, model.tags().front(), cost);
      fit_inputs[key] = property_number(fit_inputs, key).value_or(0) + part.share * seconds;
    }
    fit_inputs[fmt::format("{}{}", kFitInputPrefix, model.tags().front())] =
        join(model.tags(), " ");
    fit_inputs[fmt::format("{}class", kFitInputPrefix)] = errors;
  }

  TimeEstimate time;
  int calibrating_results = INT32_MAX;
  Properties fit_inputs;

 private:
  const EngineRecord& engine_;
  SpeedTest::Phase phase_;
  bool is_split_;
};

// A GPU's prefill has no ceiling here, since its rates are those that its backend is expected to
// reach.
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
  const std::vector<Part> parts = parts_of(cost, placement, test);
  if (parts.empty()) throw Error("{} has no weights to predict from.", model);
  const HardwareDevice& first = *parts.front().device;
  const bool is_split = parts.size() > 1 || first.is_remote;
  PassTime pass(engine, test.phase, is_split);
  for (const Part& part : parts) pass.add(part);
  TimeEstimate whole = pass.time;
  if (!placement.is_whole() && placement.gpu_layers() > 0) {
    whole.error_factor = std::max(whole.error_factor, kMinOffloadErrorFactor);
  }
  if (!cost.spec().is_checked()) whole.error_factor *= kUnknownArchitectureFactor;
  const double speed = (test.is_prefill() ? test.tokens : 1) / whole.seconds;
  const Terms work = count_terms(cost, test, {}, placement.serving().ubatch);
  SpeedForecast forecast{
      .test = test,
      .devices = join(placement.working_devices(), " + "),
      .basis = pass.calibrating_results > 0 ? Basis::kCalibrated : Basis::kEstimated,
      .tokens_per_second = speed,
      .error_band = {speed / whole.error_factor, speed * whole.error_factor},
      .calibrating_results = pass.calibrating_results,
      .work = terms_as_metrics(work)};
  if (!environment_variable("LLM_DYNO_FIT_INPUTS").empty()) forecast.work.merge(pass.fit_inputs);
  if (!is_split) {
    forecast.ceiling = predicted_ceiling(cost, first, test);
    const std::vector<const Result*> runs = engine.find_measured(model, test, work, first.is_cpu());
    if (!runs.empty()) adopt_measured(runs, whole.error_factor, forecast);
  }
  if (test.is_prefill()) forecast.first_token_seconds = test.tokens / forecast.tokens_per_second;
  return forecast;
}

}  // namespace dyno
