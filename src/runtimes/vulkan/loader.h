#pragma once

#include <vulkan/vulkan_core.h>

#include <vector>

#include "base/error.h"
#include "base/os/shared_library.h"

// The Vulkan loader is opened at run time, so the runtime starts on a machine that lacks it.
namespace dyno::vulkan {

template <class Function>
Function loader_function(const char* name) {
  static const std::optional<SharedLibrary> loader = SharedLibrary::load("libvulkan.so.1");
  const Function function = loader ? loader->function<Function>(name) : nullptr;
  if (function == nullptr) {
    throw Unavailable(
        "Vulkan 1.1 is not installed. Install libvulkan1 or vulkan-loader and the GPU's Vulkan "
        "driver, and run 'llm-dyno probe --force'.");
  }
  return function;
}

#define DYNO_VULKAN(name) loader_function<PFN_##name>(#name)

inline void require_success(VkResult result, const char* action) {
  if (result == VK_SUCCESS) return;
  throw Error("Vulkan could not {} (VkResult {}). Unload the GPU's models, or update its driver.",
              action, static_cast<int>(result));
}

// Calls one of the functions that first count their items and then list them.
template <class Item, class Function, class... Arguments>
std::vector<Item> list_with(Function function, Arguments... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Item> items(count);
  function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

}  // namespace dyno::vulkan
