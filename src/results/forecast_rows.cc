#include "results/forecast_rows.h"

#include <cmath>

namespace dyno {
namespace {

namespace forecast_key {
constexpr Key<std::string> kTensorSplit{"tensor_split"};
constexpr Key<std::string> kCheck{"check"};
constexpr Key<int64_t> kModelLayers{"model_layers"};
constexpr Key<bool> kIsWhole{"is_whole"};
constexpr Key<bool> kFits{"fits"};
constexpr Key<int64_t> kRank{"rank"};
constexpr Key<int64_t> kRankedDepth{"ranked_depth"};
constexpr Key<bool> kMeetsNeed{"meets_need"};
constexpr Key<bool> kMeetsNeedIfItFits{"meets_need_if_it_fits"};
constexpr Key<int64_t> kWeightBytes{"weight_bytes"};
constexpr Key<int64_t> kCacheBytes{"cache_bytes"};
constexpr Key<int64_t> kBufferBytes{"buffer_bytes"};
constexpr Key<int64_t> kUsableBytes{"usable_bytes"};
constexpr Key<int64_t> kMarginBytes{"margin_bytes"};
constexpr Key<int64_t> kLayers{"layers"};
constexpr Key<int64_t> kCalibratingResults{"calibrating_results"};
constexpr Key<std::string> kMeasuredIn{"measured_in"};
}  // namespace forecast_key

// Gives the fields that every row of a forecast repeats.
Result shared_forecast_row(const Forecast& forecast, const RankedModel& model, int64_t rank) {
  Result row{.kind = ResultKind::kPredict,
             .backend = forecast.backend,
             .label = forecast.label,
             .model = forecast.model,
             .basis = Basis::kEstimated,
             .warnings = forecast.warnings};
  row.settings.set(setting_key::kContext, forecast.context);
  row.settings.set(setting_key::kKvType, forecast.kv_type);
  if (forecast.layout) {
    row.settings.set(setting_key::kLayout, forecast.layout->name);
    row.metrics.set(metric_key::kWeightGrowth, forecast.layout->growth);
  }
  if (forecast.offload) {
    row.settings.set(setting_key::kGpuLayers, forecast.offload->gpu_layers);
    row.settings.set(setting_key::kCpuExperts, forecast.offload->cpu_expert_layers);
  }
  if (!forecast.tensor_split.empty()) {
    row.settings.set(forecast_key::kTensorSplit, forecast.tensor_split);
  }
  row.metrics.set(forecast_key::kCheck, forecast.check_command);
  row.metrics.set(forecast_key::kModelLayers, forecast.model_layers);
  row.metrics.set(forecast_key::kIsWhole, forecast.is_whole);
  if (forecast.fit != Fit::kUnknown) {
    row.metrics.set(forecast_key::kFits, forecast.fit == Fit::kFits);
  }
  row.metrics.set(forecast_key::kRank, rank);
  row.metrics.set(forecast_key::kRankedDepth, model.ranked_depth);
  const NeedVerdict need = model.need_on(forecast);
  if (need == NeedVerdict::kMetIfItFits) {
    row.metrics.set(forecast_key::kMeetsNeedIfItFits, true);
  } else if (need != NeedVerdict::kNotAsked) {
    row.metrics.set(forecast_key::kMeetsNeed, need == NeedVerdict::kMet);
  }
  return row;
}

Forecast forecast_from_row(const Result& row) {
  Forecast forecast{.model = row.model,
                    .backend = row.backend,
                    .label = row.label,
                    .context = row.settings.get(setting_key::kContext).value_or(0),
                    .kv_type = row.settings.text(setting_key::kKvType),
                    .model_layers = row.metrics.get(forecast_key::kModelLayers).value_or(0),
                    .tensor_split = row.settings.text(forecast_key::kTensorSplit),
                    .is_whole = row.metrics.get(forecast_key::kIsWhole).value_or(true),
                    .check_command = row.metrics.text(forecast_key::kCheck),
                    .warnings = row.warnings};
  if (const std::optional<std::string> layout = row.settings.get(setting_key::kLayout)) {
    forecast.layout = {*layout, row.metrics.get(metric_key::kWeightGrowth).value_or(0)};
  }
  if (const std::optional<int64_t> layers = row.settings.get(setting_key::kGpuLayers)) {
    forecast.offload = {*layers, row.settings.get(setting_key::kCpuExperts).value_or(0)};
  }
  if (const std::optional<bool> fits = row.metrics.get(forecast_key::kFits)) {
    forecast.fit = *fits ? Fit::kFits : Fit::kDoesNotFit;
  }
  return forecast;
}

RankedModel ranked_model_from_row(const Result& row) {
  const std::optional<bool> meets_need = row.metrics.get(forecast_key::kMeetsNeed);
  return {{},
          row.metrics.get(forecast_key::kRankedDepth).value_or(0),
          meets_need ? meets_need : row.metrics.get(forecast_key::kMeetsNeedIfItFits)};
}

Result memory_row(Result row, const MemoryForecast& memory) {
  row.device = memory.device;
  row.test = FixedTest::kMemory;
  row.unit = Unit::kBytes;
  row.value = static_cast<double>(memory.used.total_bytes());
  row.metrics.set(forecast_key::kWeightBytes, memory.used.weight_bytes);
  row.metrics.set(forecast_key::kCacheBytes, memory.used.cache_bytes);
  row.metrics.set(forecast_key::kBufferBytes, memory.used.buffer_bytes);
  row.metrics.set(forecast_key::kLayers, memory.used.layers);
  row.metrics.set(forecast_key::kUsableBytes, memory.usable_bytes);
  if (memory.margin_bytes > 0) row.metrics.set(forecast_key::kMarginBytes, memory.margin_bytes);
  return row;
}

MemoryForecast memory_from_row(const Result& row) {
  const auto count = [&](Key<int64_t> key) { return row.metrics.get(key).value_or(0); };
  return {row.device,
          {count(forecast_key::kWeightBytes), count(forecast_key::kCacheBytes),
           count(forecast_key::kBufferBytes), static_cast<int>(count(forecast_key::kLayers))},
          count(forecast_key::kUsableBytes),
          count(forecast_key::kMarginBytes)};
}

Result kv_cache_row(Result row, const Forecast& forecast) {
  row.test = FixedTest::kKvCache;
  row.unit = Unit::kBytes;
  row.value = static_cast<double>(forecast.total_memory().cache_bytes);
  return row;
}

Result max_context_row(Result row, const Forecast& forecast) {
  row.test = FixedTest::kContext;
  row.unit = Unit::kTokens;
  if (forecast.max_context) {
    row.value = static_cast<double>(*forecast.max_context);
  } else {
    row.status = Status::kUnavailable;
    row.reason = forecast.why_no_max_context;
  }
  return row;
}

Result speed_row(Result row, const SpeedForecast& speed, const Disturbance& disturbance) {
  row.device = speed.devices;
  row.test = speed.test;
  row.depth = speed.test.depth;
  row.basis = speed.basis;
  row.unit = Unit::kTokensPerSecond;
  row.value = speed.tokens_per_second;
  row.interval = speed.error_band;
  row.ceiling = speed.ceiling;
  row.metrics.insert(speed.work.begin(), speed.work.end());
  if (speed.calibrating_results > 0) {
    row.metrics.set(forecast_key::kCalibratingResults, speed.calibrating_results);
  }
  if (!speed.measured_in.empty()) row.metrics.set(forecast_key::kMeasuredIn, speed.measured_in);
  if (disturbance) row.record_load(disturbance);
  return row;
}

SpeedForecast speed_from_row(const Result& row, const SpeedTest& test) {
  SpeedForecast speed{
      .test = test,
      .devices = row.device,
      .basis = row.basis,
      .tokens_per_second = row.value.value_or(0),
      .error_band = row.interval.value_or(Interval{}),
      .ceiling = row.ceiling,
      .calibrating_results = row.metrics.get(forecast_key::kCalibratingResults).value_or(0),
      .measured_in = row.metrics.text(forecast_key::kMeasuredIn)};
  for (const auto& metric : row.metrics) {
    if (metric.first.starts_with(metric_key::kWorkTermPrefix)) speed.work.insert(metric);
  }
  return speed;
}

Result failure_row(const ForecastFailure& failure) {
  return {.kind = ResultKind::kPredict,
          .backend = failure.backend,
          .label = failure.label,
          .model = failure.model,
          .test = FixedTest::kMemory,
          .basis = Basis::kEstimated,
          .status = failure.status,
          .reason = failure.reason,
          .unit = Unit::kBytes};
}

void read_forecast_row(const Result& row, Forecast& forecast) {
  if (row.test == FixedTest::kMemory) {
    forecast.memory.push_back(memory_from_row(row));
  } else if (row.test == FixedTest::kContext) {
    if (row.value) forecast.max_context = std::llround(*row.value);
    forecast.why_no_max_context = row.reason;
  } else if (const std::optional<SpeedTest> test = row.speed_test()) {
    forecast.speeds.push_back(speed_from_row(row, *test));
  }
}

}  // namespace

std::vector<Result> prediction_rows(const Prediction& prediction) {
  std::vector<Result> rows;
  int64_t rank = 0;
  for (const RankedModel& model : prediction.models) {
    ++rank;
    for (const Forecast& forecast : model.forecasts) {
      const Result shared = shared_forecast_row(forecast, model, rank);
      for (const MemoryForecast& memory : forecast.memory) {
        rows.push_back(memory_row(shared, memory));
      }
      rows.push_back(kv_cache_row(shared, forecast));
      rows.push_back(max_context_row(shared, forecast));
      for (const SpeedForecast& speed : forecast.speeds) {
        rows.push_back(speed_row(shared, speed, prediction.disturbance));
      }
    }
  }
  for (const ForecastFailure& failure : prediction.failures) rows.push_back(failure_row(failure));
  return rows;
}

Prediction prediction_from_rows(std::span<const Result> rows) {
  Prediction prediction;
  const Result* previous = nullptr;
  for (const Result& row : rows) {
    const bool is_memory = row.test == FixedTest::kMemory;
    if (is_memory && row.status != Status::kOk) {
      prediction.failures.push_back({row.model, row.backend, row.label, row.status, row.reason});
      continue;
    }
    const bool starts_model = previous == nullptr || row.metrics.get(forecast_key::kRank) !=
                                                         previous->metrics.get(forecast_key::kRank);
    if (starts_model) prediction.models.push_back(ranked_model_from_row(row));
    std::vector<Forecast>& forecasts = prediction.models.back().forecasts;
    if (starts_model || (is_memory && previous->test != FixedTest::kMemory)) {
      forecasts.push_back(forecast_from_row(row));
    }
    read_forecast_row(row, forecasts.back());
    if (!prediction.disturbance) prediction.disturbance = row.disturbance();
    previous = &row;
  }
  return prediction;
}

}  // namespace dyno
