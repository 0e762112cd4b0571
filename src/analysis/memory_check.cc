#include "analysis/memory_check.h"

#include <fmt/core.h>

#include "base/units.h"
#include "model/cost/cost.h"

namespace dyno {

std::string memory_shortfall(const GgufModel& model, TensorType kv_type, int64_t context,
                             int64_t free_bytes) {
  const int64_t cache_bytes = CostModel(model, kv_type).cache_bytes(context);
  if (model.weight_bytes() + cache_bytes <= free_bytes) return "";
  return fmt::format(
      "the model needs {} of memory ({} of weights, {} of KV cache) and {} is free. Use a smaller "
      "model or context, or pass --no-memory-check.",
      format_bytes(model.weight_bytes() + cache_bytes), format_bytes(model.weight_bytes()),
      format_bytes(cache_bytes), format_bytes(free_bytes));
}

}  // namespace dyno
