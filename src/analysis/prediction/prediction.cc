#include "analysis/prediction/prediction.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/prediction/backend_support.h"
#include "analysis/prediction/speed_forecast.h"
#include "base/text.h"

namespace dyno {
namespace {

// Without --context or -d, the model must fit with this context.
constexpr int kDefaultContext = 4096;
// Without -d, speeds are predicted at those of these depths that fit.
constexpr int kDefaultDepths[] = {0, 4096, 16384, 32768};

int context_of(const PredictionRequest& request, const ModelShape& shape) {
  if (request.depths.empty()) {
    if (request.context) return *request.context;
    return shape.trained_context > 0 ? std::min(kDefaultContext, shape.trained_context)
                                     : kDefaultContext;
  }
  const int deepest = *std::max_element(request.depths.begin(), request.depths.end());
  return request.context ? std::max(*request.context, deepest)
                         : deepest + std::max(request.prompt_tokens, request.generated_tokens);
}

std::vector<int> depths_of(const PredictionRequest& request, int64_t max_context) {
  const int tokens = std::max(request.prompt_tokens, request.generated_tokens);
  const int64_t room =
      std::max<int64_t>(0, (request.context ? *request.context : max_context) - tokens);
  std::set<int> depths(request.depths.begin(), request.depths.end());
  for (const int depth : kDefaultDepths) {
    if (request.depths.empty() && depth <= room) depths.insert(depth);
  }
  // The user's need is judged at the depth where the tests just fill the context.
  if (request.context && (request.depths.empty() || request.min_speed)) {
    depths.insert(static_cast<int>(room));
  }
  return {depths.begin(), depths.end()};
}

// Gives null if the memory of every device that holds layers is known.
const HardwareDevice* device_of_unknown_memory(const Placement& placement) {
  for (int index = placement.gpu_layers() == 0 ? 0 : 1; index < placement.device_count(); ++index) {
    if (placement.device(index).memory_bytes == 0) return &placement.device(index);
    if (placement.gpu_layers() == 0) break;
  }
  return nullptr;
}

std::vector<MemoryForecast> forecast_memory(const Placement& placement, int context) {
  const std::vector<DeviceMemory> used = placement.memory(context);
  std::vector<std::string> names;
  names.reserve(used.size());
  for (int index = 0; index < placement.device_count(); ++index) {
    names.push_back(placement.device(index).name);
  }
  names = numbered_where_repeated(names);
  std::vector<MemoryForecast> memory;
  memory.reserve(used.size());
  for (int index = 0; index < placement.device_count(); ++index) {
    const HardwareDevice& device = placement.device(index);
    memory.push_back({names[index], used[index], device.memory_bytes, device.margin_bytes()});
  }
  return memory;
}

// Sets whether the model fits, its longest context, and the warnings about either.
void judge_fit(const Placement& placement, const ModelShape& shape,
               const PredictionRequest& request, Forecast& forecast) {
  if (const HardwareDevice* unknown = device_of_unknown_memory(placement)) {
    forecast.why_no_max_context =
        fmt::format("the memory of {} is not known, so neither is what fits. Give --memory GIB.",
                    unknown->name);
  } else {
    forecast.fit = Fit::kFits;
    forecast.max_context = placement.max_context();
  }
  if (shape.trained_context > 0 && request.context > shape.trained_context) {
    forecast.fit = Fit::kDoesNotFit;
    forecast.warnings.push_back(
        {WarningCode::kBeyondTraining, fmt::format("{} was trained for a context of only {}.",
                                                   forecast.model, shape.trained_context)});
  }
  if (!placement.fits(forecast.context)) {
    forecast.fit = Fit::kDoesNotFit;
    forecast.warnings.push_back(
        {WarningCode::kDoesNotFit,
         "where a model does not fit, its speeds are those that it would reach with "
         "enough memory. Try a smaller quant or --context, or --kv-type q8_0."});
  }
}

// Gives the flags that make llama-bench place the model as it was predicted.
std::vector<std::string> placement_flags(const Placement& placement, bool offloads_all_layers) {
  std::vector<std::string> flags;
  if (!offloads_all_layers) flags.push_back(fmt::format("-ngl {}", placement.gpu_layers()));
  if (placement.cpu_expert_layers() > 0) {
    flags.push_back(fmt::format("-ncmoe {}", placement.cpu_expert_layers()));
  }
  if (!placement.tensor_split().empty()) flags.push_back("-ts " + placement.tensor_split());
  if (placement.device_count() > 1 && placement.device(1).is_remote) {
    flags.emplace_back("--rpc HOST:PORT");
  }
  return flags;
}

std::string check_command(const PredictedModel& model, BackendSpec backend,
                          const std::vector<std::string>& flags, const PredictionRequest& request,
                          const std::vector<int>& depths) {
  // Only llama-bench takes these flags, so it stands in for any other backend.
  if (!flags.empty() && model.has_file) {
    const BackendSpec installed = BackendSpec::installed_llama_bench();
    if (backend.kind != installed.kind) backend = installed;
    backend.value = backend.value.value_or(installed.kind) + " " + join(flags, " ");
  }
  std::string command =
      fmt::format("llm-dyno bench {} --backend {} -p {} -n {} -d {}", shell_word(model.argument),
                  shell_word(backend.text()), request.prompt_tokens, request.generated_tokens,
                  fmt::join(depths, ","));
  if (request.kv_type != TensorType::kF16) {
    command += " --kv-type " + to_lower(type_name(request.kv_type));
  }
  if (request.layout != LayoutMode::kAuto && backend.capabilities().is_own_cpu_engine()) {
    command += fmt::format(" --layout {}", name_of(request.layout));
  }
  return command;
}

// Gives nothing for an engine that reads the weights as they are stored.
std::optional<ModelLayout> predicted_layout(const GgufModel& model, const HardwareDevice& host,
                                            const EngineRecord& engine,
                                            const PredictionRequest& request, int context) {
  const int64_t memory_bytes = host.memory_bytes > 0 ? host.memory_bytes : kNoWeightLimit;
  const CacheDemand cache{request.kv_type, context};
  if (engine.uses_plugin()) {
    return ModelLayout(model, plugin_weight_limit(model, cache, memory_bytes));
  }
  if (!engine.capabilities().is_own_cpu_engine()) return std::nullopt;
  return ModelLayout(model, weight_limit(request.layout, model, cache, memory_bytes));
}

}  // namespace

Forecast forecast_model(const PredictedModel& model, const Hardware& hardware,
                        const EngineRecord& engine, const PredictionRequest& request) {
  const CostModel as_stored(model.header, request.kv_type);
  const int context = context_of(request, as_stored.shape());
  const std::optional<ModelLayout> layout =
      predicted_layout(model.header, hardware.host, engine, request, context);
  const CostModel cost = layout ? CostModel(model.header, request.kv_type, &*layout) : as_stored;
  const Hardware used = devices_used_by(engine.spec(), hardware);
  const Offload offload = engine.capabilities().devices == Devices::kOneCudaGpu
                              ? Offload{cost.layer_count() + 1, 0}
                              : request.offload;
  const Placement placement = Placement::choose(cost, used, context, offload);
  const bool offloads_all_layers =
      used.accelerators.empty() || placement.gpu_layers() > cost.layer_count();
  const std::vector<int> depths = depths_of(request, placement.max_context());
  Forecast forecast{
      .model = model.name,
      .backend = engine.spec().kind,
      .label = engine.label(),
      .context = context,
      .kv_type = to_lower(type_name(request.kv_type)),
      .model_layers = cost.layer_count(),
      .tensor_split = placement.tensor_split(),
      .is_whole = offloads_all_layers && placement.cpu_expert_layers() == 0,
      .memory = forecast_memory(placement, context),
      .check_command = check_command(
          model, engine.spec(), placement_flags(placement, offloads_all_layers), request, depths)};
  if (!used.accelerators.empty()) {
    forecast.offload = {placement.gpu_layers(), placement.cpu_expert_layers()};
  }
  if (layout) forecast.layout = {std::string(layout->name()), layout->growth()};
  // With a longer context, the automatic layout would repack less.
  const bool may_shrink =
      engine.capabilities().is_own_cpu_engine() && request.layout == LayoutMode::kAuto;
  judge_fit(may_shrink ? Placement::choose(as_stored, used, context, offload) : placement,
            cost.shape(), request, forecast);
  for (const int depth : depths) {
    for (const SpeedTest& test :
         {SpeedTest{SpeedTest::Phase::kPrefill, request.prompt_tokens, depth},
          {SpeedTest::Phase::kDecode, request.generated_tokens, depth}}) {
      if (test.tokens == 0) continue;
      forecast.speeds.push_back(forecast_speed(model.name, cost, placement, engine, test));
    }
  }
  return forecast;
}

}  // namespace dyno
