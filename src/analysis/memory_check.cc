#include "analysis/memory_check.h"

#include <fmt/format.h>

#include "base/units.h"
#include "model/cost/cost.h"

namespace dyno {
namespace {

struct MemoryNeed {
  int64_t weight_bytes;
  int64_t cache_bytes;

  int64_t total() const { return weight_bytes + cache_bytes; }

  std::string against(int64_t free_bytes) const {
    return fmt::format(
        "the model needs {} of memory ({} of weights, {} of KV cache) and {} is free",
        format_bytes(total()), format_bytes(weight_bytes), format_bytes(cache_bytes),
        format_bytes(free_bytes));
  }

  std::string refusal(int64_t free_bytes, std::string_view other_remedy = "") const {
    return fmt::format("{}. Use {}a smaller model or context, or pass --no-memory-check.",
                       against(free_bytes), other_remedy);
  }
};

int64_t demanded_cache_bytes(const GgufModel& model, const CacheDemand& cache) {
  return cache.sequences * CostModel(model, cache.type).cache_bytes(cache.context);
}

}  // namespace

std::string memory_shortfall(const GgufModel& model, const CacheDemand& cache, int64_t free_bytes,
                             int64_t grown_bytes) {
  const int64_t loaded_bytes = model.weight_bytes() - CostModel(model, cache.type).disk_bytes();
  const MemoryNeed need{loaded_bytes + grown_bytes, demanded_cache_bytes(model, cache)};
  return need.total() <= free_bytes ? "" : need.refusal(free_bytes);
}

MemoryPlan plan_memory(const ModelSource& source, LayoutMode mode, const CacheDemand& cache,
                       int64_t free_bytes) {
  const GgufModel& model = source.model();
  MemoryPlan plan{weight_limit(mode, model, cache, free_bytes)};
  const MemoryNeed need{ModelLayout(model, plan.weight_limit_bytes).read_bytes(),
                        demanded_cache_bytes(model, cache)};
  if (need.total() <= free_bytes) return plan;
  if (need.cache_bytes > free_bytes) {
    plan.shortfall = need.refusal(free_bytes);
  } else if (mode == LayoutMode::kRepacked ||
             (mode == LayoutMode::kAuto && source.is_synthetic())) {
    plan.shortfall = need.refusal(free_bytes, "--layout in-place or ");
  }
  if (mode != LayoutMode::kRepacked) {
    plan.warning = {WarningCode::kReadsFromDisk,
                    need.against(free_bytes) + ", so weights are read from the disk as it runs."};
  }
  return plan;
}

}  // namespace dyno
