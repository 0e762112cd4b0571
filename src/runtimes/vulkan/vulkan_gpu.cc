#include "runtimes/vulkan/vulkan_gpu.h"

#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "probe_shaders.h"

namespace dyno::vulkan {
namespace {

std::span<const uint32_t> code_of(ProbeShader shader) {
  const std::span<const uint32_t> codes[] = {kShaderFILL, kShaderREAD, kShaderFLOATS, kShaderHALVES,
                                             kShaderINTEGERS};
  return codes[static_cast<int>(shader)];
}

class VulkanGpu final : public ShaderGpu {
 public:
  VulkanGpu(VkPhysicalDevice gpu, const ShaderGpuFacts& facts) {
    const auto families = list_with<VkQueueFamilyProperties>(
        DYNO_VULKAN(vkGetPhysicalDeviceQueueFamilyProperties), gpu);
    const auto computes = std::find_if(families.begin(), families.end(), [](const auto& family) {
      return (family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0;
    });
    if (computes == families.end()) throw Unavailable("this GPU runs no compute shaders.");
    const auto family = static_cast<uint32_t>(computes - families.begin());
    DYNO_VULKAN(vkGetPhysicalDeviceMemoryProperties)(gpu, &memory_);
    create_device(gpu, facts, family);
    create_commands(family);
    create_layout();
    sum_ = create_buffer(sizeof(uint32_t), VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    host_sum_ = create_buffer(sizeof(uint32_t), VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                                    VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    require_success(
        DYNO_VULKAN(vkMapMemory)(device_, host_sum_.memory, 0, VK_WHOLE_SIZE, 0, &mapped_sum_),
        "map its memory");
  }

  void allocate(int pieces, int64_t piece_bytes) override {
    const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 2U * pieces};
    const auto pool = create<VkDescriptorPool>(
        DYNO_VULKAN(vkCreateDescriptorPool),
        VkDescriptorPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                   .maxSets = static_cast<uint32_t>(pieces),
                                   .poolSizeCount = 1,
                                   .pPoolSizes = &size});
    const VkDescriptorSetAllocateInfo wanted{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = pool,
        .descriptorSetCount = 1,
        .pSetLayouts = &set_layout_};
    pieces_.resize(static_cast<size_t>(pieces));
    for (VkDescriptorSet& piece : pieces_) {
      require_success(DYNO_VULKAN(vkAllocateDescriptorSets)(device_, &wanted, &piece),
                      "bind its memory");
      const VkDescriptorBufferInfo buffers[] = {
          {create_buffer(piece_bytes, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT).buffer, 0,
           VK_WHOLE_SIZE},
          {sum_.buffer, 0, VK_WHOLE_SIZE}};
      const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = piece,
                                       .descriptorCount = 2,
                                       .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                       .pBufferInfo = buffers};
      DYNO_VULKAN(vkUpdateDescriptorSets)(device_, 1, &write, 0, nullptr);
    }
  }

  // Samples repeat one launch, so its commands are recorded only once.
  uint32_t run(const Launch& launch) override {
    const auto key = std::tuple(launch.shader, launch.groups, launch.repeats);
    if (recorded_ != key) record(launch);
    recorded_ = key;
    const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &commands_};
    require_success(DYNO_VULKAN(vkQueueSubmit)(queue_, 1, &work, VK_NULL_HANDLE), "start a shader");
    require_success(DYNO_VULKAN(vkQueueWaitIdle)(queue_), "finish a shader");
    return *static_cast<const uint32_t*>(mapped_sum_);
  }

 private:
  struct Buffer {
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
  };

  template <class Handle, class Function, class Info>
  Handle create(Function function, const Info& info, const char* action = "set the probe up") {
    Handle handle = VK_NULL_HANDLE;
    require_success(function(device_, &info, nullptr, &handle), action);
    return handle;
  }

  void create_device(VkPhysicalDevice gpu, const ShaderGpuFacts& facts, uint32_t family) {
    std::vector<const char*> extensions;
    void* features = nullptr;
    VkPhysicalDeviceShaderFloat16Int8Features halves{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES,
        .shaderFloat16 = VK_TRUE};
    VkPhysicalDeviceShaderIntegerDotProductFeatures dot{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
        .shaderIntegerDotProduct = VK_TRUE};
    if (facts.has_halves) {
      extensions.push_back(VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME);
      halves.pNext = std::exchange(features, &halves);
    }
    if (facts.has_integer_dot) {
      extensions.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
      dot.pNext = std::exchange(features, &dot);
    }
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                        .queueFamilyIndex = family,
                                        .queueCount = 1,
                                        .pQueuePriorities = &priority};
    const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = features,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                  .ppEnabledExtensionNames = extensions.data()};
    require_success(DYNO_VULKAN(vkCreateDevice)(gpu, &info, nullptr, &device_), "open the GPU");
    DYNO_VULKAN(vkGetDeviceQueue)(device_, family, 0, &queue_);
  }

  void create_commands(uint32_t family) {
    const VkCommandBufferAllocateInfo info{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = create<VkCommandPool>(
            DYNO_VULKAN(vkCreateCommandPool),
            VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = family}),
        .commandBufferCount = 1};
    require_success(DYNO_VULKAN(vkAllocateCommandBuffers)(device_, &info, &commands_),
                    "set the probe up");
  }

  void create_layout() {
    const VkDescriptorSetLayoutBinding bindings[] = {
        {0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT},
        {1, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT}};
    set_layout_ = create<VkDescriptorSetLayout>(
        DYNO_VULKAN(vkCreateDescriptorSetLayout),
        VkDescriptorSetLayoutCreateInfo{
            .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
            .bindingCount = 2,
            .pBindings = bindings});
    const VkPushConstantRange arguments{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(ShaderArguments)};
    layout_ = create<VkPipelineLayout>(
        DYNO_VULKAN(vkCreatePipelineLayout),
        VkPipelineLayoutCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                   .setLayoutCount = 1,
                                   .pSetLayouts = &set_layout_,
                                   .pushConstantRangeCount = 1,
                                   .pPushConstantRanges = &arguments});
  }

  // Vulkan lists memory types so that the first with the wanted flags is the best.
  Buffer create_buffer(int64_t bytes, VkMemoryPropertyFlags flags) {
    Buffer made{create<VkBuffer>(DYNO_VULKAN(vkCreateBuffer),
                                 VkBufferCreateInfo{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                                    .size = static_cast<VkDeviceSize>(bytes),
                                                    .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                             VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                                             VK_BUFFER_USAGE_TRANSFER_DST_BIT})};
    VkMemoryRequirements needs{};
    DYNO_VULKAN(vkGetBufferMemoryRequirements)(device_, made.buffer, &needs);
    for (uint32_t type = 0; type < memory_.memoryTypeCount; ++type) {
      if ((needs.memoryTypeBits >> type & 1) == 0 ||
          (memory_.memoryTypes[type].propertyFlags & flags) != flags) {
        continue;
      }
      made.memory = create<VkDeviceMemory>(
          DYNO_VULKAN(vkAllocateMemory),
          VkMemoryAllocateInfo{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                               .allocationSize = needs.size,
                               .memoryTypeIndex = type},
          "allocate its memory");
      require_success(DYNO_VULKAN(vkBindBufferMemory)(device_, made.buffer, made.memory, 0),
                      "bind its memory");
      return made;
    }
    throw Error("this GPU's driver offers no memory for a storage buffer. Update the driver.");
  }

  VkPipeline pipeline_of(ProbeShader shader) {
    VkPipeline& pipeline = pipelines_[shader];
    if (pipeline != VK_NULL_HANDLE) return pipeline;
    const std::span<const uint32_t> code = code_of(shader);
    const VkComputePipelineCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = create<VkShaderModule>(
                      DYNO_VULKAN(vkCreateShaderModule),
                      VkShaderModuleCreateInfo{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                               .codeSize = code.size_bytes(),
                                               .pCode = code.data()}),
                  .pName = "main"},
        .layout = layout_};
    require_success(DYNO_VULKAN(vkCreateComputePipelines)(device_, VK_NULL_HANDLE, 1, &info,
                                                          nullptr, &pipeline),
                    "compile a shader");
    return pipeline;
  }

  void wait_for_earlier_commands() {
    const VkMemoryBarrier barrier{
        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
        .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    const auto add_barrier = DYNO_VULKAN(vkCmdPipelineBarrier);
    add_barrier(commands_, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0,
                nullptr, 0, nullptr);
  }

  void record(const Launch& launch) {
    const auto bind_pipeline = DYNO_VULKAN(vkCmdBindPipeline);
    const auto bind_piece = DYNO_VULKAN(vkCmdBindDescriptorSets);
    const auto push_arguments = DYNO_VULKAN(vkCmdPushConstants);
    const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    require_success(DYNO_VULKAN(vkBeginCommandBuffer)(commands_, &begin), "record a launch");
    DYNO_VULKAN(vkCmdFillBuffer)(commands_, sum_.buffer, 0, sizeof(uint32_t), 0);
    wait_for_earlier_commands();
    bind_pipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_of(launch.shader));
    push_arguments(commands_, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof launch.arguments,
                   &launch.arguments);
    for (int repeat = 0; repeat < launch.repeats; ++repeat) {
      for (int piece = 0; piece < launch.pieces; ++piece) {
        bind_piece(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, layout_, 0, 1, &pieces_[piece], 0,
                   nullptr);
        DYNO_VULKAN(vkCmdDispatch)(commands_, launch.groups, 1, 1);
      }
      // Repeats that overlapped would find each other's data in the cache.
      wait_for_earlier_commands();
    }
    const VkBufferCopy whole{0, 0, sizeof(uint32_t)};
    DYNO_VULKAN(vkCmdCopyBuffer)(commands_, sum_.buffer, host_sum_.buffer, 1, &whole);
    wait_for_earlier_commands();
    require_success(DYNO_VULKAN(vkEndCommandBuffer)(commands_), "record a launch");
  }

  VkPhysicalDeviceMemoryProperties memory_{};
  VkDevice device_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
  VkDescriptorSetLayout set_layout_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  std::map<ProbeShader, VkPipeline> pipelines_;
  std::vector<VkDescriptorSet> pieces_;
  std::optional<std::tuple<ProbeShader, int, int>> recorded_;
  Buffer sum_;
  Buffer host_sum_;
  void* mapped_sum_ = nullptr;
};

}  // namespace

std::unique_ptr<ShaderGpu> open_gpu(VkPhysicalDevice gpu, const ShaderGpuFacts& facts) {
  return std::make_unique<VulkanGpu>(gpu, facts);
}

}  // namespace dyno::vulkan
