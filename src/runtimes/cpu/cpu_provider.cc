#include "runtimes/cpu/cpu_provider.h"

#include "compute/engine/cpu/cpu_device.h"
#include "compute/engine/tuning/cpu_target.h"
#include "runtimes/cpu/cpu_probe.h"
#include "runtimes/cpu/memory_reader.h"
#include "runtimes/service/engine_session.h"

namespace dyno {
namespace {

class CpuProvider final : public Provider {
 public:
  explicit CpuProvider(const KernelSet& kernels) : kernels_(kernels) {}

  protocol::Described describe() override {
    return {.device = machine_.cpu_name, .instruction_set = kernels_.name};
  }

  std::unique_ptr<Session> load(const protocol::Load& request, protocol::Loaded& times) override {
    return EngineSession::load(request, tuning_target(request.threads), times);
  }

  std::vector<Result> probe(int64_t max_buffer_bytes) override {
    return probe_cpu(machine_, max_buffer_bytes);
  }

  protocol::MemoryRead read_memory(const protocol::ReadMemory& request) override {
    if (!gauge_) gauge_.emplace(request.buffer_bytes, request.threads, machine_.placement);
    return {gauge_->sample(request.seconds)};
  }

  std::unique_ptr<Device> make_device(int threads) override {
    return make_cpu_device(kernels_, threads, machine_.placement.sites);
  }

  TuningTarget tuning_target(int threads) override {
    return make_cpu_target(kernels_, machine_, threads);
  }

 private:
  const KernelSet& kernels_;
  Machine machine_ = survey_machine();
  std::optional<BandwidthGauge> gauge_;
};

}  // namespace

std::unique_ptr<Provider> make_cpu_provider(const KernelSet& kernels) {
  return std::make_unique<CpuProvider>(kernels);
}

}  // namespace dyno
