#pragma once

#include <map>

#include "backends/backend.h"
#include "formats/run_evidence.h"
#include "model/cost/cost.h"

// llama-server fits a model to the GPUs by default. llama-bench offloads every layer unless it is
// asked to fit, and then a model that is larger than the GPUs fails to load.
namespace dyno {

// llama-server leaves this much free on each GPU.
inline constexpr int64_t kFitMarginMebibytes = 1024;

// The memory of RPC workers cannot be seen from here, so it is taken to be enough.
inline constexpr int64_t kUnlimitedBytes = int64_t{1} << 62;

// The GPU memory that a model needs with every layer offloaded, not counting compute buffers.
struct GpuDemand {
  int64_t needed_bytes = 0;
  int64_t free_bytes = 0;
  int64_t total_bytes = 0;
  int layers_that_fit = 0;  // This count leaves llama-server's margin free.

  bool exceeds_free_memory() const { return total_bytes > 0 && needed_bytes > free_bytes; }
  bool exceeds_all_memory() const { return total_bytes > 0 && needed_bytes > total_bytes; }
  // Gives the sizes, and the flags that would make the model fit.
  std::string explain() const;
};

// Holds a model's sizes for each type of KV cache, so that its header need not stay open.
class ModelSizes {
 public:
  explicit ModelSizes(const GgufModel& model);

  int layer_count() const { return cost_with("f16").layer_count(); }
  bool has_experts() const;
  // `evidence` holds the command's flags and the GPUs that --list-devices printed.
  GpuDemand demand(const RunEvidence& evidence, std::string_view kv_type, int context) const;

 private:
  const CostModel& cost_with(std::string_view kv_type) const;

  std::map<TensorType, CostModel> costs_;
};

// Whether the command or the searched settings already say where the model goes.
bool has_own_placement(const RunEvidence& evidence, const EngineSettings& settings);

}  // namespace dyno
