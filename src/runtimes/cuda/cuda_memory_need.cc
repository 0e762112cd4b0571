#include "runtimes/cuda/cuda_memory_need.h"

#include "base/arithmetic.h"
#include "compute/engine/cuda/matmuls.h"
#include "compute/engine/requests.h"
#include "model/arch/engine_support.h"
#include "model/cost/cost.h"

namespace dyno::cuda {
namespace {

// CUDA gives an allocation of over a mebibyte whole pages of this size.
constexpr int64_t kGpuPageBytes = 2 * kMebibyte;

// The host looks tokens up itself, so a table goes to the GPU only as a tied head.
bool stays_on_host(const ModelSpec& spec, const Tensor& tensor) {
  return is_irrelevant_tensor(spec, tensor.name) ||
         tensor.name == weight_name(TensorRole::kLayerEmbedding) ||
         (tensor.name == weight_name(TensorRole::kEmbedding) && !spec.shape.tied_embeddings);
}

}  // namespace

int64_t needed_gpu_bytes(const protocol::Load& request, const GpuFacts& gpu) {
  const GgufModel model(request.model);
  const ModelSpec spec = read_runnable_spec(model);
  const ModelShape& shape = spec.shape;
  int64_t weights = 0;
  int64_t widest = 0;
  for (const Tensor& tensor : model.tensors()) {
    if (stays_on_host(spec, tensor)) continue;
    const int64_t bytes = RowPacker(tensor).layout().bytes * tensor.shape[1] * tensor.shape[2];
    weights += bytes > kMebibyte ? round_up(bytes, kGpuPageBytes) : bytes;
    if (tensor.shape[1] != shape.vocabulary) widest = std::max(widest, tensor.shape[1]);
  }
  // A token has about eight rows of floats as wide as the stream, and four as wide as the widest
  // matmul. Each of its experts adds one and three.
  const int64_t token_floats =
      int64_t{8} * shape.hidden + 4 * widest +
      shape.active_experts * (shape.hidden + int64_t{3} * shape.expert_feed_forward);
  const int64_t floats = std::min<int64_t>(kBatchTokens, request.context) * token_floats +
                         int64_t{kLogitTokens} * shape.vocabulary;
  const CostModel cost(model, parse_cache_type(request.kv_type));
  return weights + request.sequences * cost.cache_bytes(request.context) +
         floats * int64_t{sizeof(float)} + matmul_workspace_bytes(gpu);
}

}  // namespace dyno::cuda
