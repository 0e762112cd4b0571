#include "base/os/intel_drm.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace dyno {
namespace {

// These follow the kernel's stable interface, in xe_drm.h and i915_drm.h. They are declared here
// because Debian 12 has no xe_drm.h.
struct XeQuery {
  uint64_t extensions = 0;
  uint32_t query = 1;  // DRM_XE_DEVICE_QUERY_MEM_REGIONS
  uint32_t size = 0;
  uint64_t data = 0;
  std::array<uint64_t, 2> reserved{};
};
struct I915QueryItem {
  uint64_t query = 4;  // DRM_I915_QUERY_MEMORY_REGIONS
  int32_t size = 0;    // The driver sets a negative errno if it fails.
  uint32_t flags = 0;
  uint64_t data = 0;
};
struct I915Query {
  uint32_t item_count = 1;
  uint32_t flags = 0;
  uint64_t items = 0;
};
constexpr unsigned long kXeQueryRequest = _IOWR('d', 0x40, XeQuery);
constexpr unsigned long kI915QueryRequest = _IOWR('d', 0x79, I915Query);

// Both drivers answer with a header and then an array of these.
struct MemoryRegion {
  uint16_t memory_class;
  uint16_t instance;
  uint32_t unused;
  uint64_t total_bytes;
  std::array<uint64_t, 9> other_figures;
};
constexpr size_t kXeHeaderBytes = 8;
constexpr size_t kI915HeaderBytes = 16;
constexpr uint16_t kDeviceMemoryClass = 1;

// `ask` sends the query in `item`. Its first call gives the answer's size, and its second the
// answer.
template <class Item>
int64_t sum_device_regions(Item& item, size_t header_bytes, const std::function<bool()>& ask) {
  if (!ask() || item.size <= 0) return 0;
  std::vector<char> answer(static_cast<size_t>(item.size));
  item.data = reinterpret_cast<uintptr_t>(answer.data());
  if (!ask() || item.size <= 0) return 0;
  uint64_t total = 0;
  MemoryRegion region{};
  for (size_t at = header_bytes; at + sizeof region <= answer.size(); at += sizeof region) {
    std::memcpy(&region, &answer[at], sizeof region);
    if (region.memory_class == kDeviceMemoryClass) total += region.total_bytes;
  }
  return std::max<int64_t>(static_cast<int64_t>(total), 0);  // i915 gives -1 for an unknown size.
}

}  // namespace

int64_t query_intel_vram_bytes(std::string_view driver, const DrmIoctl& ioctl) {
  if (driver == "xe") {
    XeQuery query;
    return sum_device_regions(query, kXeHeaderBytes,
                              [&] { return ioctl(kXeQueryRequest, &query); });
  }
  if (driver != "i915") return 0;
  I915QueryItem item;
  I915Query query{.items = reinterpret_cast<uintptr_t>(&item)};
  return sum_device_regions(item, kI915HeaderBytes,
                            [&] { return ioctl(kI915QueryRequest, &query); });
}

int64_t read_intel_vram_bytes(const Path& device_folder, const Path& root) {
  std::error_code ignored;
  const Path driver = std::filesystem::read_symlink(device_folder / "driver", ignored).filename();
  for (const auto& entry : std::filesystem::directory_iterator(device_folder / "drm", ignored)) {
    const Path name = entry.path().filename();
    if (!name.string().starts_with("renderD")) continue;
    const FileDescriptor node(open((root / "dev/dri" / name).c_str(), O_RDWR | O_CLOEXEC));
    if (!node.is_open()) continue;
    return query_intel_vram_bytes(driver.string(), [&](unsigned long request, void* argument) {
      return ioctl(node.number(), request, argument) == 0;
    });
  }
  return 0;
}

}  // namespace dyno
