#pragma once

#include "analysis/prediction/engine_record.h"
#include "analysis/prediction/placement.h"

// A model's memory and speed on a hardware, from its header. docs/predicting.md gives the method.
namespace dyno {

// What is absent or empty is chosen.
struct PredictionRequest {
  std::vector<int> depths{};
  std::optional<int> context{};
  std::optional<double> least_speed{};
  int prompt_tokens = 512;  // 0 leaves the test out, as does the next.
  int generated_tokens = 128;
  TensorType kv_type = TensorType::kF16;
  Offload offload{};
};

struct PredictedModel {
  std::string name;
  std::string argument;  // What `bench` takes for it.
  const GgufModel& header;
  bool has_file = true;  // False for a model that only a server has.
};

// Its memory on each device, its KV cache, its largest context, and then its speeds.
std::vector<Result> predict_model(const PredictedModel& model, const Hardware& hardware,
                                  const EngineRecord& engine, const PredictionRequest& request);

// With its basis, its error band and, on one device, its ceiling.
Result predict_speed(const std::string& model, const CostModel& cost, const Placement& placement,
                     const EngineRecord& engine, const SpeedTest& test);

// Orders each model's results, and gives them `rank` and `meets_need`. With a need, the largest
// model that meets it is first; otherwise the fastest that fits.
std::vector<Result> rank_predictions(std::vector<std::vector<Result>> models,
                                     const PredictionRequest& request);

std::vector<std::string> prediction_assumptions(const Hardware& hardware,
                                                const PredictionRequest& request,
                                                const std::vector<Result>& results);

}  // namespace dyno
