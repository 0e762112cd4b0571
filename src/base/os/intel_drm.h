#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/os/files.h"

// Asks Linux's Intel graphics drivers for a card's memory, which they do not show in sysfs.
namespace dyno {

// Makes one ioctl on a DRM node, and returns whether it succeeded.
using DrmIoctl = std::function<bool(unsigned long request, void* argument)>;

// Returns the card's VRAM, from the driver "xe" or "i915". It is 0 if the driver does not say.
int64_t query_intel_vram_bytes(std::string_view driver, const DrmIoctl& ioctl);

// Opens the render node of a device's folder in sysfs, and makes that query. `root` holds dev/.
int64_t read_intel_vram_bytes(const Path& device_folder, const Path& root);

}  // namespace dyno
