#include "runtime/cpu_probe.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/clock.h"
#include "base/error.h"
#include "base/page_buffer.h"
#include "base/units.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/instruction_sets.h"

namespace dyno {
namespace {

constexpr int64_t kSmallestBufferBytes = kGibibyte;
// A cache may keep part of a buffer that does not fit; at this ratio, at most an eighth.
constexpr int64_t kBufferToCacheRatio = 8;
constexpr int64_t kTaskBytes = 2 * kMebibyte;
constexpr int64_t kTaskWords = kTaskBytes / sizeof(uint32_t);

constexpr size_t kFewestSamples = 6;
constexpr size_t kMostSamples = 20;
constexpr double kSamplingSeconds = 0.8;

// `pass` returns the amount of work that it did; a sample is that amount a second.
template <class Pass>
std::vector<double> sample_rates(Pass pass) {
  std::vector<double> rates;
  for (const Stopwatch total; rates.size() < kFewestSamples ||
                              (rates.size() < kMostSamples && total.seconds() < kSamplingSeconds);) {
    const Stopwatch stopwatch;
    const double amount = pass();
    rates.push_back(amount / stopwatch.seconds());
  }
  return rates;
}

std::set<int> thread_counts(const ThreadPlacement& placement) {
  std::set<int> counts{placement.default_threads, std::min(placement.cores, placement.most_threads),
                       placement.most_threads};
  for (int threads = 1; threads < placement.most_threads; threads *= 2) counts.insert(threads);
  return counts;
}

// Holds 0, 1, 2 and so on, so that the sum of any pass is known beforehand.
class CountingBuffer {
 public:
  // Each thread touches its own share first, which places it on that thread's memory node.
  CountingBuffer(int64_t bytes, ThreadPool& pool) : memory_(bytes) {
    pool.for_each(tasks(), [&](int64_t task, int /*thread*/) {
      std::iota(words(task), words(task + 1), static_cast<uint32_t>(task * kTaskWords));
    });
  }

  // Returns gigabytes.
  double read(const ProbeKernels& kernels, int pattern, ThreadPool& pool) const {
    std::atomic<uint32_t> sum = 0;
    pool.for_each(tasks(), [&](int64_t task, int /*thread*/) {
      sum += kernels.read(words(task), kTaskWords, pattern);
    });
    const auto count = static_cast<uint64_t>(tasks() * kTaskWords);
    if (sum != static_cast<uint32_t>(count / 2 * (count - 1))) {
      throw Error("the probe read other data than it wrote. Test this machine's memory.");
    }
    return static_cast<double>(memory_.size()) / 1e9;
  }

 private:
  int64_t tasks() const { return memory_.size() / kTaskBytes; }
  uint32_t* words(int64_t task) const {
    return reinterpret_cast<uint32_t*>(memory_.bytes()) + task * kTaskWords;
  }

  PageBuffer memory_;
};

std::vector<double> sample_bandwidth(const CountingBuffer& buffer, const ProbeKernels& kernels,
                                     ThreadPool& pool) {
  std::pair<double, int> fastest{HUGE_VAL, 0};
  for (int trial = 0; trial < 2 * ProbeKernels::kReadPatterns; ++trial) {
    const int pattern = trial % ProbeKernels::kReadPatterns;
    const Stopwatch stopwatch;
    buffer.read(kernels, pattern, pool);
    fastest = std::min(fastest, {stopwatch.seconds(), pattern});
  }
  return sample_rates([&] { return buffer.read(kernels, fastest.second, pool); });
}

// In tera-operations a second.
std::vector<double> sample_peak(int64_t (*peak)(int rounds), ThreadPool& pool) {
  constexpr int kRounds = 100'000;
  constexpr int64_t kTasksPerThread = 64;
  return sample_rates([&] {
    std::atomic<int64_t> multiply_adds = 0;
    pool.for_each(kTasksPerThread * pool.size(),
                  [&](int64_t /*task*/, int /*thread*/) { multiply_adds += peak(kRounds); });
    return 2e-12 * static_cast<double>(multiply_adds);
  });
}

}  // namespace

std::vector<Result> probe_cpu(const Machine& machine, int64_t most_buffer_bytes) {
  const KernelSet& kernels = *available_kernel_sets().front();
  const ThreadPlacement& placement = machine.placement;
  const auto make_result = [&](const char* test, const char* unit, int threads, std::vector<double> samples) {
    Result result{.kind = "probe", .backend = "cpu", .label = "cpu", .device = machine.cpu_name, .test = test,
                  .settings = {{"threads", threads}, {"instruction_set", kernels.name}},
                  .unit = unit, .samples = std::move(samples)};
    result.summarize();
    return result;
  };

  const int64_t wanted = std::max(kSmallestBufferBytes, kBufferToCacheRatio * machine.cache_bytes);
  const int64_t bytes = std::max<int64_t>(1, std::min(wanted, most_buffer_bytes) / kTaskBytes) * kTaskBytes;
  const CountingBuffer buffer = [&] {
    ThreadPool pool(placement.most_threads, placement.cpus);
    return CountingBuffer(bytes, pool);
  }();
  std::vector<Result> results;
  for (const int threads : thread_counts(placement)) {
    ThreadPool pool(threads, placement.cpus);
    Result& result = results.emplace_back(
        make_result("bandwidth", "GB/s", threads, sample_bandwidth(buffer, kernels.probe, pool)));
    result.settings["buffer_bytes"] = bytes;
    if (bytes < kBufferToCacheRatio / 2 * machine.cache_bytes) {
      result.warnings.push_back(
          {"small-buffer", fmt::format("only {} was free to read from, beside {} of cache, so the "
                                       "bandwidth may be too high. Free some memory and run 'llm-dyno probe --force'.",
                                       format_bytes(bytes), format_bytes(machine.cache_bytes))});
    }
  }
  ThreadPool pool(placement.most_threads, placement.cpus);
  results.push_back(make_result("fp32", "TOPS", pool.size(), sample_peak(kernels.probe.float_peak, pool)));
  results.push_back(make_result("int8", "TOPS", pool.size(), sample_peak(kernels.probe.integer_peak, pool)));
  return results;
}

}  // namespace dyno
