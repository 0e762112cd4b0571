// This is the vulkan runtime, which only describes and probes. Its one argument names a GPU.
#include <algorithm>
#include <set>
#include <utility>

#include "base/units.h"
#include "runtimes/vulkan/vulkan_gpu.h"

namespace dyno::vulkan {
namespace {

using Extensions = std::set<std::string, std::less<>>;

// A structure of an extension may be asked for only where the GPU has that extension.
template <class Head, class Extra>
void ask_also_for(Extra& extra, bool is_offered, Head& head) {
  if (is_offered) extra.pNext = std::exchange(head.pNext, &extra);
}

std::vector<VkPhysicalDevice> list_gpus() {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "llm-dyno",
                                      .apiVersion = VK_API_VERSION_1_1};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  VkInstance instance = VK_NULL_HANDLE;
  const VkResult result = DYNO_VULKAN(vkCreateInstance)(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) return {};
  require_success(result, "start");
  auto gpus = list_with<VkPhysicalDevice>(DYNO_VULKAN(vkEnumeratePhysicalDevices), instance);
  std::erase_if(gpus, [](VkPhysicalDevice gpu) {
    VkPhysicalDeviceProperties properties{};
    DYNO_VULKAN(vkGetPhysicalDeviceProperties)(gpu, &properties);
    return properties.apiVersion < VK_API_VERSION_1_1;
  });
  return gpus;
}

// A card's memory is its largest local heap. An integrated GPU can use all its heaps alike.
void read_memory(VkPhysicalDevice gpu, const Extensions& extensions, ShaderGpuFacts& facts) {
  VkPhysicalDeviceMemoryProperties2 memory{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  const bool has_budget = extensions.contains(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  ask_also_for(budget, has_budget, memory);
  DYNO_VULKAN(vkGetPhysicalDeviceMemoryProperties2)(gpu, &memory);
  int64_t largest = 0;
  int64_t all = 0;
  for (uint32_t index = 0; index < memory.memoryProperties.memoryHeapCount; ++index) {
    const VkMemoryHeap& heap = memory.memoryProperties.memoryHeaps[index];
    const auto bytes = static_cast<int64_t>(heap.size);
    all += bytes;
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) == 0 || bytes <= largest) continue;
    largest = bytes;
    facts.free_bytes = has_budget ? static_cast<int64_t>(budget.heapBudget[index]) : bytes / 2;
  }
  facts.info.memory_bytes = facts.info.unified ? all : largest;
}

void read_features(VkPhysicalDevice gpu, const Extensions& extensions, ShaderGpuFacts& facts) {
  VkPhysicalDeviceFeatures2 features{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceShaderFloat16Int8Features halves{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  ask_also_for(halves, extensions.contains(VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME), features);
  ask_also_for(dot, extensions.contains(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME),
               features);
  DYNO_VULKAN(vkGetPhysicalDeviceFeatures2)(gpu, &features);
  facts.has_halves = halves.shaderFloat16 == VK_TRUE;
  facts.has_integer_dot = dot.shaderIntegerDotProduct == VK_TRUE;
  facts.may_have_matrix_units = extensions.contains("VK_KHR_cooperative_matrix") ||
                                extensions.contains("VK_NV_cooperative_matrix");
}

ShaderGpuFacts facts_of(VkPhysicalDevice gpu) {
  Extensions extensions;
  for (const VkExtensionProperties& extension : list_with<VkExtensionProperties>(
           DYNO_VULKAN(vkEnumerateDeviceExtensionProperties), gpu, nullptr)) {
    extensions.emplace(extension.extensionName);
  }
  VkPhysicalDeviceProperties2 all{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDevicePCIBusInfoPropertiesEXT bus{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
  const bool has_bus = extensions.contains(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME);
  ask_also_for(bus, has_bus, all);
  DYNO_VULKAN(vkGetPhysicalDeviceProperties2)(gpu, &all);
  const VkPhysicalDeviceProperties& properties = all.properties;
  ShaderGpuFacts facts{.is_software = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU};
  facts.info.description = properties.deviceName;
  facts.info.unified =
      facts.is_software || properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  if (has_bus) {
    facts.info.bus = fmt::format("{:04x}:{:02x}:{:02x}.{:x}", bus.pciDomain, bus.pciBus,
                                 bus.pciDevice, bus.pciFunction);
  }
  // A software device gets small pieces, so that tests read from several.
  facts.largest_piece_bytes = std::min<int64_t>(properties.limits.maxStorageBufferRange,
                                                (facts.is_software ? 8 : 512) * kMebibyte);
  read_memory(gpu, extensions, facts);
  read_features(gpu, extensions, facts);
  return facts;
}

class VulkanProvider final : public ProbeOnlyProvider {
 public:
  VulkanProvider(std::vector<VkPhysicalDevice> gpus, const std::string& name)
      : ProbeOnlyProvider("vulkan", facts_of_all(gpus), name), handles_(std::move(gpus)) {}

 private:
  static std::vector<ShaderGpuFacts> facts_of_all(const std::vector<VkPhysicalDevice>& gpus) {
    std::vector<ShaderGpuFacts> facts(gpus.size());
    std::transform(gpus.begin(), gpus.end(), facts.begin(), facts_of);
    return facts;
  }

  std::unique_ptr<ShaderGpu> open(size_t index) override {
    return open_gpu(handles_[index], facts_of(handles_[index]));
  }

  std::vector<VkPhysicalDevice> handles_;
};

}  // namespace
}  // namespace dyno::vulkan

int main(int count, char** words) {
  const std::string gpu = count > 1 ? words[1] : "";
  return dyno::serve_requests([&] {
    return std::make_unique<dyno::vulkan::VulkanProvider>(dyno::vulkan::list_gpus(), gpu);
  });
}
