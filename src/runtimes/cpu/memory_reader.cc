#include "runtimes/cpu/memory_reader.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "compute/kernels/instruction_sets.h"

namespace dyno {
namespace {

constexpr int64_t kTaskBytes = 2 * kMebibyte;
constexpr int64_t kTaskWords = kTaskBytes / sizeof(uint32_t);

}  // namespace

// Each thread touches its own share first, which places it on that thread's NUMA node.
MemoryReader::MemoryReader(int64_t bytes, const ThreadPlacement& placement)
    : kernels_(available_kernel_sets().front()->probe),
      memory_(std::max<int64_t>(1, bytes / kTaskBytes) * kTaskBytes) {
  ThreadPool pool(placement.max_threads, placement.sites);
  pool.for_each(tasks(), [&](int64_t task, int /*thread*/) {
    std::iota(words(task), words(task + 1), static_cast<uint32_t>(task * kTaskWords));
  });
}

int64_t MemoryReader::tasks() const {
  return memory_.size() / kTaskBytes;
}

uint32_t* MemoryReader::words(int64_t task) const {
  return reinterpret_cast<uint32_t*>(memory_.bytes()) + task * kTaskWords;
}

void MemoryReader::read_all(int pattern, ThreadPool& pool) const {
  std::atomic<uint32_t> sum = 0;
  pool.for_each(tasks(), [&](int64_t task, int /*thread*/) {
    sum += kernels_.read(words(task), kTaskWords, pattern);
  });
  const auto count = static_cast<uint64_t>(tasks() * kTaskWords);
  if (sum != static_cast<uint32_t>(count / 2 * (count - 1))) {
    throw Error("the probe read other data than it wrote. Test this machine's memory.");
  }
}

int MemoryReader::fastest_pattern(ThreadPool& pool) const {
  std::pair<double, int> fastest{HUGE_VAL, 0};
  for (int trial = 0; trial < 2 * ProbeKernels::kReadPatterns; ++trial) {
    const int pattern = trial % ProbeKernels::kReadPatterns;
    const Stopwatch stopwatch;
    read_all(pattern, pool);
    fastest = std::min(fastest, {stopwatch.seconds(), pattern});
  }
  return fastest.second;
}

BandwidthGauge::BandwidthGauge(int64_t bytes, int threads, ThreadPlacement placement)
    : placement_(std::move(placement)),
      threads_(std::clamp(threads, 1, placement_.max_threads)),
      reader_(bytes, placement_) {
  ThreadPool pool(threads_, placement_.sites);
  pattern_ = reader_.fastest_pattern(pool);
}

double BandwidthGauge::sample(double seconds) const {
  ThreadPool pool(threads_, placement_.sites);
  // This gives the mean bandwidth, not the peak, because the speed it is paired with is a mean too.
  const Stopwatch stopwatch;
  double bytes = 0;
  while (bytes == 0 || stopwatch.seconds() < seconds) {
    reader_.read_all(pattern_, pool);
    bytes += static_cast<double>(reader_.bytes());
  }
  return bytes / stopwatch.seconds();
}

}  // namespace dyno
