#include "runtimes/cuda/cuda_provider.h"

#include "compute/engine/cuda/cuda_device.h"
#include "compute/engine/cuda/memory.h"
#include "runtimes/cuda/cuda_memory_need.h"
#include "runtimes/cuda/cuda_probe.h"
#include "runtimes/service/engine_session.h"

namespace dyno::cuda {
namespace {

class CudaProvider final : public Provider {
 public:
  explicit CudaProvider(const std::string& name)
      : is_named_(!name.empty()), gpu_(select_gpu(name)) {}

  protocol::Described describe() override {
    protocol::Described described{
        .device = gpu_.name,
        .instruction_set = gpu_.instruction_set() + ", " + describe_software(gpu_),
        .on_cpu = false};
    for (const GpuFacts& gpu : is_named_ ? std::vector{gpu_} : list_gpus()) {
      described.gpus.push_back(
          {gpu.runtime_name(), gpu.name, gpu.memory_bytes, gpu.unified, gpu.bus});
    }
    return described;
  }

  std::unique_ptr<Session> load(const protocol::Load& request, protocol::Loaded& times) override {
    // A model that is too large then fails at once, with its whole need in the message.
    require_gpu_bytes(needed_gpu_bytes(request, gpu_), free_gpu_bytes(gpu_));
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
