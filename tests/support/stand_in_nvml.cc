// Stands in for NVIDIA's library. Its first card draws 200 W, and its counter moves ten times a
// second. Its second is too old to have a counter.
#include <chrono>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() {
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 2;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  static unsigned indices[] = {0, 1};
  *device = &indices[index];
  return 0;
}

int nvmlDeviceGetTotalEnergyConsumption(void* device, unsigned long long* millijoules) {
  constexpr int kNotSupported = 3;
  if (*static_cast<unsigned*>(device) == 1) return kNotSupported;
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  *millijoules = 20'000 * static_cast<uint64_t>(now / std::chrono::milliseconds(100));
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
