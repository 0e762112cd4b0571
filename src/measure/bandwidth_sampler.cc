#include "measure/bandwidth_sampler.h"

#include <algorithm>

#include "backends/runtime/runtime_catalog.h"
#include "base/units.h"

namespace dyno {
namespace {

constexpr int64_t kLeastSampledBytes = 512 * kMebibyte;
constexpr int64_t kWantedCacheMultiple = 8;
constexpr int64_t kLeastCacheMultiple = 4;
constexpr double kSamplerPatienceSeconds = 60;

}  // namespace

BandwidthSampler::BandwidthSampler(const Machine& machine, const Roofs& probed,
                                   int64_t reserved_bytes)
    : request_{std::min(std::max(kLeastSampledBytes, kWantedCacheMultiple * machine.cache_bytes),
                        (free_memory_bytes() - reserved_bytes) / 2),
               probed.reading_threads},
      is_possible_(request_.buffer_bytes > kLeastCacheMultiple * machine.cache_bytes) {}

std::optional<double> BandwidthSampler::sample(double seconds) {
  request_.seconds = seconds;
  if (!is_possible_) return std::nullopt;
  try {
    const Deadline deadline(kSamplerPatienceSeconds);
    if (!process_) process_.emplace(choose_runtime("cpu"), deadline);
    return process_->ask<protocol::MemoryRead>(request_, deadline).bytes_per_second;
  } catch (const Error&) {
    is_possible_ = false;
    process_.reset();
    return std::nullopt;
  }
}

}  // namespace dyno
