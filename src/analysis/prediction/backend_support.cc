#include "analysis/prediction/backend_support.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "model/arch/engine_support.h"

namespace dyno {
namespace {

bool may_run_our_cuda_kernels(const HardwareDevice& device) {
  return !device.is_remote && !device.is_cpu() && device.gpu->generation->runs_our_cuda;
}

std::optional<HardwareDevice> cuda_device(const BackendSpec& backend, const Hardware& hardware) {
  std::vector<HardwareDevice> cards;
  std::copy_if(hardware.accelerators.begin(), hardware.accelerators.end(),
               std::back_inserter(cards), may_run_our_cuda_kernels);
  const int64_t index = parse_integer(backend.device).value_or(0);
  if (index < 0 || index >= std::ssize(cards)) return std::nullopt;
  return cards[static_cast<size_t>(index)];
}

// Throws Unavailable if the backend cannot run the model.
void require_backend_support(const BackendSpec& backend, const GgufModel& model,
                             const Hardware& hardware, const PredictionRequest& request) {
  const Capabilities capabilities = backend.capabilities();
  if (capabilities.is_own_engine && request.ubatch) {
    throw Unavailable("only llama.cpp takes --ubatch. Use --backend llama-bench.");
  }
  if (capabilities.is_own_cpu_engine()) {
    require_engine_support(model, EngineDevice::kCpu);
  } else if (capabilities.is_own_engine) {
    require_engine_support(model, EngineDevice::kCuda);
    if (!cuda_device(backend, hardware)) {
      throw Unavailable(
          "{} needs an NVIDIA GPU of compute capability 8.0 or more. Use --backend llama-bench.",
          backend.text());
    }
    if (request.offload.gpu_layers || request.offload.cpu_expert_layers) {
      throw Unavailable(
          "the cuda runtime keeps a whole model on one GPU. Use --backend llama-bench with "
          "--gpu-layers or --cpu-experts.");
    }
  }
  // Our engine and llama.cpp both need the head size to be a multiple of the KV type's block size.
  const int head_size = read_shape(model).head_size;
  if (head_size % find_traits(request.kv_type)->block_weights != 0) {
    throw Unavailable("a {} KV cache cannot hold heads of size {}. Use --kv-type f16.",
                      type_name(request.kv_type), head_size);
  }
}

}  // namespace

Hardware devices_used_by(const BackendSpec& backend, const Hardware& hardware) {
  if (backend.capabilities().is_cpu_only()) return {hardware.host};
  if (backend.capabilities().can_offload()) return hardware;
  const std::optional<HardwareDevice> card = cuda_device(backend, hardware);
  return card ? Hardware{hardware.host, {*card}} : hardware;
}

std::string why_backend_cannot_run(const BackendSpec& backend, const GgufModel& model,
                                   const Hardware& hardware, const PredictionRequest& request) {
  try {
    require_backend_support(backend, model, hardware, request);
    return "";
  } catch (const Unavailable& reason) {
    return reason.what();
  }
}

}  // namespace dyno
