#include "analysis/prediction/backend_support.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "hardware/gpu.h"
#include "model/arch/engine_support.h"

namespace dyno {
namespace {

// Cards of every maker have the class `nvidia`, so only a name can rule one out: another maker's,
// or NVIDIA's from before compute capability 8.0.
bool may_run_our_cuda_kernels(const HardwareDevice& device) {
  if (device.is_remote) return false;
  if (device.kind != DeviceClass::kNvidia) return device.kind == DeviceClass::kDgxSpark;
  return !gpu_name_has_word(
      device.name, {"amd", "radeon", "rx", "mi300x", "intel", "arc", "gtx", "titan", "t4", "v100",
                    "p40", "p100", "2060", "2070", "2080"});
}

std::optional<HardwareDevice> cuda_device(const EngineRecord& engine, const Hardware& hardware) {
  std::vector<HardwareDevice> cards;
  std::copy_if(hardware.accelerators.begin(), hardware.accelerators.end(),
               std::back_inserter(cards), may_run_our_cuda_kernels);
  const std::vector<std::string_view> parts = split(engine.engine(), ':');
  const int64_t index = parts.size() > 1 ? parse_integer(parts[1]).value_or(0) : 0;
  if (index < 0 || index >= std::ssize(cards)) return std::nullopt;
  return cards[static_cast<size_t>(index)];
}

// Throws Unavailable.
void require_backend_support(const EngineRecord& engine, const GgufModel& model,
                             const Hardware& hardware, const PredictionRequest& request) {
  if (engine.kind() == "cpu") require_engine_support(model, request.kv_type, EngineDevice::kCpu);
  if (engine.kind() == "cuda") {
    require_engine_support(model, request.kv_type, EngineDevice::kCuda);
    if (!cuda_device(engine, hardware)) {
      throw Unavailable(
          "{} needs an NVIDIA GPU of compute capability 8.0 or more. Use --backend llama-bench.",
          engine.engine());
    }
    if (request.offload.gpu_layers || request.offload.cpu_expert_layers) {
      throw Unavailable(
          "the cuda runtime keeps a whole model on one GPU. Use --backend llama-bench with "
          "--gpu-layers or --cpu-experts.");
    }
  }
  // In our engine and in llama.cpp, a head must be a whole number of the cache's blocks.
  const int head_size = read_shape(model).head_size;
  if (head_size % find_traits(request.kv_type)->block_weights != 0) {
    throw Unavailable("a {} KV cache cannot hold heads of size {}. Use --kv-type f16.",
                      type_name(request.kv_type), head_size);
  }
}

}  // namespace

Hardware devices_used_by(const EngineRecord& engine, const Hardware& hardware) {
  if (engine.kind() == "cpu" || engine.engine().starts_with("llama:cpu")) return {hardware.host};
  if (engine.kind() != "cuda") return hardware;
  const std::optional<HardwareDevice> card = cuda_device(engine, hardware);
  return card ? Hardware{hardware.host, {*card}} : hardware;
}

bool can_divide_model(const EngineRecord& engine) {
  return engine.kind() != "cuda";
}

std::string why_backend_cannot_run(const EngineRecord& engine, const GgufModel& model,
                                   const Hardware& hardware, const PredictionRequest& request) {
  try {
    require_backend_support(engine, model, hardware, request);
    return "";
  } catch (const Unavailable& reason) {
    return reason.what();
  }
}

}  // namespace dyno
