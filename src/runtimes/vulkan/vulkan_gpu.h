#pragma once

#include "runtimes/service/shader_probe.h"
#include "runtimes/vulkan/loader.h"

namespace dyno::vulkan {

// The runtime's process ends after one probe, which frees all that this takes.
std::unique_ptr<ShaderGpu> open_gpu(VkPhysicalDevice gpu, const ShaderGpuFacts& facts);

}  // namespace dyno::vulkan
