#include "measure/bandwidth_sampler.h"

#include <algorithm>

#include "backends/runtime/runtime_catalog.h"
#include "base/error.h"
#include "base/units.h"

namespace dyno {
namespace {

// The buffer has at least this size, if there is room.
constexpr int64_t kMinWantedBytes = 512 * kMebibyte;
// The buffer is at least this multiple of the CPU's caches, if there is room.
constexpr int64_t kWantedCacheMultiple = 8;
// A buffer under this multiple of the caches would partly measure them, so it is not read at all.
constexpr int64_t kMinCacheMultiple = 4;
constexpr double kSamplerTimeoutSeconds = 60;

}  // namespace

BandwidthSampler::BandwidthSampler(const Machine& machine, const Roofs& probed,
                                   int64_t reserved_bytes)
    : request_{std::min(std::max(kMinWantedBytes, kWantedCacheMultiple * machine.cache_bytes),
                        (free_memory_bytes() - reserved_bytes) / 2),
               probed.reading_threads},
      is_possible_(request_.buffer_bytes > kMinCacheMultiple * machine.cache_bytes) {}

std::optional<double> BandwidthSampler::sample(double seconds) {
  request_.seconds = seconds;
  if (!is_possible_) return std::nullopt;
  try {
    const Deadline deadline(kSamplerTimeoutSeconds);
    if (!process_) process_.emplace(choose_runtime("cpu"), deadline);
    return process_->ask<protocol::MemoryRead>(request_, deadline).bytes_per_second;
  } catch (const Error&) {
    is_possible_ = false;
    process_.reset();
    return std::nullopt;
  }
}

}  // namespace dyno
