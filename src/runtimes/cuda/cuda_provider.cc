#include "runtimes/cuda/cuda_provider.h"

#include "compute/engine/cuda/cuda_device.h"
#include "compute/engine/cuda/memory.h"
#include "model/arch/engine_support.h"
#include "model/cost/cost.h"
#include "runtimes/cuda/cuda_probe.h"
#include "runtimes/service/engine_session.h"

namespace dyno::cuda {
namespace {

// Checking first makes a model that is far too large fail at once, with its whole need in the
// message.
void require_room_for(const protocol::Load& request) {
  const GgufModel model(request.model);
  const CostModel cost(model, parse_cache_type(request.kv_type));
  require_gpu_bytes(model.weight_bytes() - cost.lookup_bytes() +
                        request.sequences * cost.cache_bytes(request.context),
                    free_gpu_bytes());
}

class CudaProvider final : public Provider {
 public:
  explicit CudaProvider(const std::string& name)
      : is_named_(!name.empty()), gpu_(select_gpu(name)) {}

  protocol::Described describe() override {
    protocol::Described described{
        .device = gpu_.name,
        .instruction_set = gpu_.instruction_set() + ", " + library_versions(),
        .on_cpu = false};
    for (const GpuFacts& gpu : is_named_ ? std::vector{gpu_} : list_gpus()) {
      described.gpus.push_back(
          {gpu.runtime_name(), gpu.name, gpu.memory_bytes, gpu.unified, gpu.bus});
    }
    return described;
  }

  std::unique_ptr<Session> load(const protocol::Load& request, protocol::Loaded& times) override {
    require_cuda_layers(GgufModel(request.model));
    // With unified memory the check would be wrong, as CUDA does not count the page cache as free.
    if (!gpu_.unified) require_room_for(request);
    return EngineSession::load(request, tuning_target(request.threads), times);
  }

  std::vector<Result> probe(int64_t max_buffer_bytes) override {
    return probe_gpu(gpu_, max_buffer_bytes);
  }

  std::unique_ptr<Device> make_device(int threads) override {
    return make_cuda_device(gpu_, threads);
  }

  TuningTarget tuning_target(int threads) override { return make_cuda_target(gpu_, threads); }

  CaseAllowances allowances() const override { return allowances_of(gpu_); }

 private:
  bool is_named_;
  GpuFacts gpu_;
};

}  // namespace

std::unique_ptr<Provider> make_cuda_provider(const std::string& name) {
  return std::make_unique<CudaProvider>(name);
}

}  // namespace dyno::cuda
