#include "backends/llama_bench/fit.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "formats/row_placement.h"

namespace dyno {

std::string GpuDemand::explain() const {
  return fmt::format(
      "the model needs {} of GPU memory with every layer offloaded, and {} is free. Keep a part on "
      "the CPU by giving llama-bench -ngl {}, or --n-cpu-moe N for a model with experts.",
      format_bytes(needed_bytes), format_bytes(free_bytes), layers_that_fit);
}

ModelSizes::ModelSizes(const GgufModel& model) {
  for (const TensorType type : kCacheTypes) costs_.try_emplace(type, model, type);
}

// An unknown type of KV cache counts as the smallest, so that a model that fits is never refused.
const CostModel& ModelSizes::cost_with(std::string_view kv_type) const {
  for (const auto& [type, cost] : costs_) {
    if (equal_ignoring_case(type_name(type), kv_type)) return cost;
  }
  return costs_.at(TensorType::kQ4_0);
}

bool ModelSizes::has_experts() const {
  const std::vector<TensorCost>& tensors = cost_with("f16").tensors();
  return std::any_of(tensors.begin(), tensors.end(), std::mem_fn(&TensorCost::is_routed));
}

GpuDemand ModelSizes::demand(const RunEvidence& evidence, std::string_view kv_type,
                             int context) const {
  const RowPlacement placement = place_row({}, evidence);
  if (placement.cpu_share == CpuShare::kAll || placement.uses_workers) return {};
  const std::vector<ListedGpu>& gpus = placement.gpus.empty() ? evidence.gpus : placement.gpus;
  GpuDemand demand;
  for (const ListedGpu& gpu : gpus) {
    demand.free_bytes += gpu.free_bytes;
    demand.total_bytes += gpu.total_bytes;
  }
  const int64_t usable_bytes =
      demand.free_bytes - std::ssize(gpus) * kFitMarginMebibytes * kMebibyte;
  const CostModel& cost = cost_with(kv_type);
  const bool offloads_cache = property_text(evidence.flags, "no_kv_offload") != "1";
  const int64_t cache_per_layer =
      offloads_cache ? cost.cache_bytes(context) / std::max(1, cost.layer_count()) : 0;
  // llama.cpp offloads the output layer first, and then the layers from the last one down.
  for (int index = cost.layer_count(); index >= 0; --index) {
    const LayerCost& layer = cost.layer(index);
    demand.needed_bytes +=
        layer.dense_bytes + layer.expert_bytes + (index < cost.layer_count() ? cache_per_layer : 0);
    if (demand.needed_bytes <= usable_bytes) ++demand.layers_that_fit;
  }
  return demand;
}

bool has_own_placement(const RunEvidence& evidence, const EngineSettings& settings) {
  // Fitting works within a choice of devices, so -dev, -sm and -mg are not among these.
  constexpr const char* kFlags[] = {"n_gpu_layers", "n_cpu_moe",  "tensor_buft_overrides",
                                    "tensor_split", "fit_target", "fit_min_ctx",
                                    "fit"};
  return evidence.uses_workers || settings.contains(setting_name::kGpuLayers) ||
         settings.contains(setting_name::kCpuExperts) ||
         settings.contains(setting_name::kTensorSplit) ||
         std::any_of(std::begin(kFlags), std::end(kFlags),
                     [&](const char* flag) { return evidence.flags.contains(flag); });
}

}  // namespace dyno
