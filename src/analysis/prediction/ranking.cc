#include "analysis/prediction/ranking.h"

#include <algorithm>
#include <tuple>

namespace dyno {
namespace {

// A model is ranked on its shallowest decode, or on its deepest if the user gave a depth or
// context.
const SpeedForecast* ranking_decode(const Forecast& forecast, const PredictionRequest& request) {
  const bool takes_deepest = request.context || !request.depths.empty();
  const SpeedForecast* chosen = nullptr;
  for (const SpeedForecast& speed : forecast.speeds) {
    if (!speed.test.is_prefill() && (chosen == nullptr || takes_deepest)) chosen = &speed;
  }
  return chosen;
}

double ranking_speed(const Forecast& forecast, const PredictionRequest& request) {
  const SpeedForecast* decode = ranking_decode(forecast, request);
  return decode == nullptr ? 0 : decode->tokens_per_second;
}

bool states_need(const PredictionRequest& request) {
  return request.context || request.min_speed;
}

// A model whose fit is unknown gets the benefit of the doubt.
bool may_meet_need(const Forecast& forecast, const PredictionRequest& request) {
  return forecast.fit != Fit::kDoesNotFit &&
         ranking_speed(forecast, request) >= request.min_speed.value_or(0);
}

// A greater key ranks higher. When only a context is needed, no speed rules out a model that is
// split between the GPU and the CPU, so whole models go before those.
auto ranking_key(const RankedModel& model, const PredictionRequest& request) {
  const Forecast& forecast = model.ranked_forecast();
  const bool prefers_whole = request.context && !request.min_speed;
  return std::tuple(may_meet_need(forecast, request), forecast.fit != Fit::kDoesNotFit,
                    prefers_whole && forecast.is_whole,
                    model.meets_need.value_or(false)
                        ? static_cast<double>(forecast.total_memory().weight_bytes)
                        : ranking_speed(forecast, request));
}

}  // namespace

std::vector<RankedModel> rank_models(std::vector<std::vector<Forecast>> models,
                                     const PredictionRequest& request) {
  std::vector<RankedModel> ranked;
  for (std::vector<Forecast>& forecasts : models) {
    RankedModel& model = ranked.emplace_back(RankedModel{std::move(forecasts)});
    if (const SpeedForecast* decode = ranking_decode(model.ranked_forecast(), request)) {
      model.ranked_depth = decode->test.depth;
    }
    if (states_need(request)) model.meets_need = may_meet_need(model.ranked_forecast(), request);
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [&](const RankedModel& left, const RankedModel& right) {
                     return ranking_key(left, request) > ranking_key(right, request);
                   });
  return ranked;
}

}  // namespace dyno
