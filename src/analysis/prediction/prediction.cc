#include "analysis/prediction/prediction.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/prediction/backend_support.h"
#include "analysis/prediction/speed_model.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

constexpr int kUsualContext = 4096;
constexpr int kUsualDepths[] = {0, 4096, 16384, 32768};

// For each pass: a worker's round trips on wired Ethernet, and a hand-over between host and GPU.
constexpr double kWorkerSeconds = 1e-3;
constexpr double kHandOverSeconds = 40e-6;
// For a batch of at least this size, llama.cpp sends the host's weights to the GPU, over PCIe.
constexpr int kUploadedBatchTokens = 32;
constexpr double kUploadBytesPerSecond = 12e9;
// No measurement stands behind the three figures above.
constexpr double kDividedErrorFactor = 1.5;

struct PartTime {
  TimeEstimate time;
  int calibrating_results = 0;
};

PartTime time_on(const HardwareDevice& device, const Terms& work, const EngineRecord& engine,
                 SpeedTest::Phase phase) {
  const Terms usual = usual_seconds(work, device, phase, engine.engine() == "cpu");
  if (const Calibration* known = device.is_remote ? nullptr : engine.calibration(device, phase)) {
    return {known->estimate(usual), known->observation_count()};
  }
  double seconds = 0;
  for (const auto& term : usual) seconds += term.second;
  return {{seconds, usual_error_factor(work, device, phase)}};
}

// The part of a pass that one device holds, with the cost of reaching it.
PartTime time_of_part(const Placement& placement, int index, const Terms& work,
                      const EngineRecord& engine, const SpeedTest& test) {
  const HardwareDevice& device = placement.device(index);
  PartTime part = time_on(device, work, engine, test.phase);
  if (device.is_remote) part.time.seconds += kWorkerSeconds;
  if (index != 0 || placement.gpu_layers() == 0) return part;
  part.time.seconds += kHandOverSeconds * (1 + 2 * placement.cpu_expert_layers());
  const HardwareDevice& gpu = placement.device(placement.device_count() - 1);
  if (test.is_prefill() && test.tokens >= kUploadedBatchTokens && !gpu.is_remote) {
    part = time_on(gpu, work, engine, test.phase);
    part.time.seconds += sum_of_group(work, "weights") / kUploadBytesPerSecond;
  }
  return part;
}

void add_predicted_ceiling(const CostModel& cost, const HardwareDevice& device,
                           const SpeedTest& test, Result& result) {
  if (!device.is_cpu() && test.is_prefill()) return;
  Result bounded;
  add_ceiling(test, cost,
              device.is_cpu() ? device.rates : Roofs{device.rates.bytes, HUGE_VAL, HUGE_VAL},
              bounded);
  result.ceiling = bounded.ceiling;
}

std::string check_command(const PredictedModel& model, const Placement& placement, bool is_whole,
                          const EngineRecord& engine, const PredictionRequest& request,
                          const std::vector<int>& depths) {
  std::string backend = engine.engine();
  std::vector<std::string> flags;
  if (!is_whole) flags.push_back(fmt::format("-ngl {}", placement.gpu_layers()));
  if (placement.cpu_expert_layers() > 0) {
    flags.push_back(fmt::format("-ncmoe {}", placement.cpu_expert_layers()));
  }
  if (!placement.tensor_split().empty()) flags.push_back("-ts " + placement.tensor_split());
  if (placement.device_count() > 1 && placement.device(1).is_remote) {
    flags.emplace_back("--rpc HOST:PORT");
  }
  if (!flags.empty() && model.has_file) {
    if (!backend.starts_with("llama-bench=")) backend = "llama-bench=llama-bench";
    backend += " " + join(flags, " ");
  }
  std::string command = fmt::format(
      "llm-dyno bench {} --backend {} -p {} -n {} -d {}", shell_word(model.argument),
      shell_word(backend), request.prompt_tokens, request.generated_tokens, fmt::join(depths, ","));
  if (request.kv_type != TensorType::kF16) {
    command += " --kv-type " + to_lower(type_name(request.kv_type));
  }
  return command;
}

int context_of(const PredictionRequest& request, const ModelShape& shape) {
  if (request.depths.empty()) {
    if (request.context) return *request.context;
    return shape.trained_context > 0 ? std::min(kUsualContext, shape.trained_context)
                                     : kUsualContext;
  }
  const int deepest = *std::max_element(request.depths.begin(), request.depths.end());
  return request.context ? std::max(*request.context, deepest)
                         : deepest + std::max(request.prompt_tokens, request.generated_tokens);
}

std::vector<int> depths_of(const PredictionRequest& request, int64_t largest_context) {
  const int tokens = std::max(request.prompt_tokens, request.generated_tokens);
  const int64_t room =
      std::max<int64_t>(0, (request.context ? *request.context : largest_context) - tokens);
  std::set<int> depths(request.depths.begin(), request.depths.end());
  for (const int depth : kUsualDepths) {
    if (request.depths.empty() && depth <= room) depths.insert(depth);
  }
  // A need is judged where the tests just fill the context.
  if (request.context && (request.depths.empty() || request.least_speed)) {
    depths.insert(static_cast<int>(room));
  }
  return {depths.begin(), depths.end()};
}

// Null if every device that holds layers has a known memory.
const HardwareDevice* device_of_unknown_memory(const Placement& placement) {
  for (int index = placement.gpu_layers() == 0 ? 0 : 1; index < placement.device_count(); ++index) {
    if (placement.device(index).memory_bytes == 0) return &placement.device(index);
    if (placement.gpu_layers() == 0) break;
  }
  return nullptr;
}

std::vector<Result> predict_memory(const Placement& placement, int context) {
  std::vector<Result> results;
  const std::vector<DeviceMemory> used = placement.memory(context);
  std::vector<std::string> names;
  names.reserve(used.size());
  for (int index = 0; index < placement.device_count(); ++index) {
    names.push_back(placement.device(index).name);
  }
  names = numbered_where_repeated(names);
  double cache_bytes = 0;
  for (int index = 0; index < placement.device_count(); ++index) {
    const DeviceMemory& own = used[index];
    cache_bytes += static_cast<double>(own.cache_bytes);
    results.push_back({.device = names[index],
                       .test = FixedTest::kMemory,
                       .unit = Unit::kBytes,
                       .value = static_cast<double>(own.total_bytes()),
                       .metrics = {{"weight_bytes", own.weight_bytes},
                                   {"cache_bytes", own.cache_bytes},
                                   {"buffer_bytes", own.buffer_bytes},
                                   {"usable_bytes", placement.device(index).memory_bytes},
                                   {"layers", own.layers}}});
    if (const int64_t margin = placement.device(index).margin_bytes(); margin > 0) {
      results.back().metrics["margin_bytes"] = margin;
    }
  }
  results.push_back({.test = FixedTest::kKvCache, .unit = Unit::kBytes, .value = cache_bytes});
  Result& largest =
      results.emplace_back(Result{.test = FixedTest::kContext, .unit = Unit::kTokens});
  if (const HardwareDevice* unknown = device_of_unknown_memory(placement)) {
    largest.status = Status::kUnavailable;
    largest.reason =
        fmt::format("the memory of {} is not known, so neither is what fits. Give --memory GIB.",
                    unknown->name);
  } else {
    largest.value = static_cast<double>(placement.largest_context());
  }
  for (Result& result : results) result.basis = Basis::kEstimated;
  return results;
}

// The latest run gives the value. The band also covers the earlier ones, which may disagree.
void adopt_measured(const std::vector<const Result*>& runs, double error_factor, Result& result) {
  const Result& latest = *runs.front();
  const double speed = latest.value.value();
  Interval band = latest.interval.value_or(Interval{speed / error_factor, speed * error_factor});
  for (const Result* run : runs) {
    const Interval range = observed_range(*run);
    band = {std::min(band.low, range.low), std::max(band.high, range.high)};
  }
  result.basis = Basis::kMeasured;
  result.value = speed;
  result.interval = band;
  result.metrics["measured_in"] = latest.id;
}

struct Merit {
  bool fits = true;  // Also true where the memory is not known.
  bool is_whole = true;
  int64_t depth = -1;
  double speed = 0;  // Of decode at that depth, on the first engine.
  double bytes = 0;
};

Merit merit_of(const std::vector<Result>& results, bool at_deepest) {
  Merit merit;
  for (const Result& result : results) {
    if (result.label != results.front().label) break;
    merit.fits = property_text(result.metrics, "fits") != "false";
    merit.is_whole = property_text(result.metrics, "is_whole") == "true";
    merit.bytes += property_number(result.metrics, "weight_bytes").value_or(0);
    if (result.test.is_decode() &&
        (merit.depth < 0 || (at_deepest && result.depth > merit.depth))) {
      merit.depth = result.depth;
      merit.speed = result.value.value();
    }
  }
  return merit;
}

}  // namespace

Result predict_speed(const std::string& model, const CostModel& cost, const Placement& placement,
                     const EngineRecord& engine, const SpeedTest& test) {
  Result result{.test = test, .depth = test.depth, .unit = Unit::kTokensPerSecond};
  TimeEstimate whole;
  int calibrating_results = INT32_MAX;
  std::vector<int> used;
  std::vector<std::string> names;
  for (int index = 0; index < placement.device_count(); ++index) {
    const Terms work = count_terms(cost, test, [&](int layer, bool routed) {
      return placement.device_of(layer, routed) == index;
    });
    if (work.empty()) continue;
    // Layers run in turn, so more devices add memory and no speed.
    const PartTime part = time_of_part(placement, index, work, engine, test);
    whole = {whole.seconds + part.time.seconds,
             std::max(whole.error_factor, part.time.error_factor)};
    calibrating_results = std::min(calibrating_results, part.calibrating_results);
    used.push_back(index);
    names.push_back(placement.device(index).name);
  }
  if (used.empty()) throw Error("{} has no weights to predict from.", model);
  const HardwareDevice& first = placement.device(used.front());
  const bool is_alone = used.size() == 1 && !first.is_remote;
  if (!is_alone) whole.error_factor = std::max(whole.error_factor, kDividedErrorFactor);
  const double speed = (test.is_prefill() ? test.tokens : 1) / whole.seconds;
  result.device = join(names, " + ");
  result.value = speed;
  result.interval = {speed / whole.error_factor, speed * whole.error_factor};
  result.basis = calibrating_results > 0 ? Basis::kCalibrated : Basis::kEstimated;
  if (calibrating_results > 0) result.metrics["calibrating_results"] = calibrating_results;
  const Terms work = count_terms(cost, test);
  store_terms(work, result);
  if (!is_alone) return result;
  add_predicted_ceiling(cost, first, test, result);
  const std::vector<const Result*> runs = engine.find_measured(model, test, work, first.is_cpu());
  if (!runs.empty()) adopt_measured(runs, whole.error_factor, result);
  return result;
}

std::vector<Result> predict_model(const PredictedModel& model, const Hardware& hardware,
                                  const EngineRecord& engine, const PredictionRequest& request) {
  const CostModel cost(model.header, request.kv_type);
  const int context = context_of(request, cost.shape());
  const Hardware own_hardware = devices_used_by(engine, hardware);
  const Offload offload =
      can_divide_model(engine) ? request.offload : Offload{cost.layer_count() + 1, 0};
  const Placement placement = Placement::choose(cost, own_hardware, context, offload);
  const bool is_whole =
      own_hardware.accelerators.empty() || placement.gpu_layers() > cost.layer_count();
  const std::vector<int> depths = depths_of(request, placement.largest_context());
  std::vector<Result> results = predict_memory(placement, context);
  for (const int depth : depths) {
    for (const SpeedTest& test :
         {SpeedTest{SpeedTest::Phase::kPrefill, request.prompt_tokens, depth},
          {SpeedTest::Phase::kDecode, request.generated_tokens, depth}}) {
      if (test.tokens > 0) {
        results.push_back(predict_speed(model.name, cost, placement, engine, test));
      }
    }
  }
  Properties settings{{"context", context}, {"kv_type", to_lower(type_name(request.kv_type))}};
  if (!own_hardware.accelerators.empty()) {
    settings.insert(
        {{"gpu_layers", placement.gpu_layers()}, {"cpu_experts", placement.cpu_expert_layers()}});
  }
  if (!placement.tensor_split().empty()) settings["tensor_split"] = placement.tensor_split();
  Properties metrics{{"check", check_command(model, placement, is_whole, engine, request, depths)},
                     {"model_layers", cost.layer_count()},
                     {"is_whole", is_whole && placement.cpu_expert_layers() == 0}};
  std::vector<Warning> warnings;
  const int trained = cost.shape().trained_context;
  const bool is_too_long = trained > 0 && request.context > trained;
  const bool may_fit = placement.fits(context) && !is_too_long;
  if (!may_fit || device_of_unknown_memory(placement) == nullptr) metrics["fits"] = may_fit;
  if (is_too_long) {
    warnings.push_back(
        {WarningCode::kBeyondTraining,
         fmt::format("{} was trained for a context of only {}.", model.name, trained)});
  }
  if (!placement.fits(context)) {
    warnings.push_back({WarningCode::kDoesNotFit,
                        "where a model does not fit, its speeds are those that it would reach with "
                        "enough memory. Try a smaller quant or --context, or --kv-type q8_0."});
  }
  for (Result& result : results) {
    result.kind = ResultKind::kPredict;
    result.backend = engine.kind();
    result.label = engine.engine();
    result.model = model.name;
    result.settings = settings;
    result.metrics.insert(metrics.begin(), metrics.end());
    result.warnings = warnings;
  }
  return results;
}

std::vector<Result> rank_predictions(std::vector<std::vector<Result>> models,
                                     const PredictionRequest& request) {
  const bool has_need = request.context || request.least_speed;
  const bool at_deepest = request.context || !request.depths.empty();
  const auto meets = [&](const Merit& merit) {
    return merit.fits && merit.speed >= request.least_speed.value_or(0);
  };
  const auto order = [&](const std::vector<Result>& results) {
    const Merit merit = merit_of(results, at_deepest);
    return std::tuple(meets(merit), merit.fits, has_need && !request.least_speed && merit.is_whole,
                      has_need && meets(merit) ? merit.bytes : merit.speed);
  };
  std::stable_sort(models.begin(), models.end(),
                   [&](const auto& left, const auto& right) { return order(left) > order(right); });
  std::vector<Result> all;
  for (size_t index = 0; index < models.size(); ++index) {
    const Merit merit = merit_of(models[index], at_deepest);
    for (Result& result : models[index]) {
      result.metrics["rank"] = static_cast<int64_t>(index + 1);
      result.metrics["ranked_depth"] = merit.depth;
      const bool is_certain = !meets(merit) || result.metrics.contains("fits");
      if (has_need) {
        result.metrics[is_certain ? "meets_need" : "meets_need_if_it_fits"] = meets(merit);
      }
      all.push_back(std::move(result));
    }
  }
  return all;
}

std::vector<std::string> prediction_assumptions(const Hardware& hardware,
                                                const PredictionRequest& request,
                                                const std::vector<Result>& results) {
  std::set<OpenEnum<Basis>> bases;
  bool uses_host = hardware.accelerators.empty();
  for (const Result& result : results) {
    if (result.unit != Unit::kTokensPerSecond) continue;
    bases.insert(result.basis);
    uses_host |= result.device.starts_with(hardware.host.name);
  }
  std::vector<std::string> lines;
  if (uses_host) lines.push_back(hardware.host.describe());
  for (const HardwareDevice& device : hardware.accelerators) {
    if (lines.empty() || lines.back() != device.describe()) lines.push_back(device.describe());
  }
  for (const std::string& name : hardware.unrated_gpus) {
    lines.push_back(name + " is left out: its bandwidth is not known (see --device, --bandwidth)");
  }
  lines.push_back(
      fmt::format("one sequence, flash attention, the KV cache in {}, and an idle machine",
                  to_lower(type_name(request.kv_type))));
  const auto has_margin = [](const HardwareDevice& device) {
    return device.margin_bytes() > 0 && device.memory_bytes > 0;
  };
  if (std::any_of(hardware.accelerators.begin(), hardware.accelerators.end(), has_margin)) {
    lines.emplace_back("1 GiB of each card stays free, as llama.cpp leaves it");
  }
  if (hardware.accelerators.size() > 1) {
    lines.emplace_back("layers run in turn, so further devices add memory and no speed");
  }
  if (bases.contains(Basis::kEstimated)) {
    lines.emplace_back(hardware.is_this_machine
                           ? "'estimated' comes from other machines; any 'bench' run calibrates it"
                           : "'estimated' comes from llama.cpp's published speeds on such devices");
  }
  if (bases.contains(Basis::kCalibrated)) {
    lines.emplace_back("'calibrated' is fitted to that backend's stored runs on this machine");
  }
  return lines;
}

}  // namespace dyno
