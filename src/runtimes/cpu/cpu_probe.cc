#include "runtimes/cpu/cpu_probe.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "compute/kernels/instruction_sets.h"
#include "compute/threads/thread_pool.h"
#include "runtimes/cpu/memory_reader.h"

namespace dyno {
namespace {

constexpr int64_t kSmallestBufferBytes = kGibibyte;
// A cache may keep part of a buffer that does not fit; at this ratio, at most an eighth.
constexpr int64_t kBufferToCacheRatio = 8;

// Every measurement is visited in turn, several times over, so that a busy spell spoils some
// samples of each and not all of one.
constexpr int kVisits = 3;
constexpr double kLastVisitSeconds = 14;  // A large machine must still end within the host's 25 s.
constexpr int kPassesPerVisit = 8;
constexpr int kFewestPassesPerVisit = 2;
constexpr double kVisitSeconds = 0.3;
// Inference is a sustained load. Under one, clocks settle, and a hypervisor moves busy cores apart,
// which can raise their bandwidth by half. Only the thread counts that set the roofs wait for it.
constexpr double kSettlingSeconds = 0.5;

// One pass on the given threads; it returns how much it did, in the result's unit times seconds.
using Pass = std::function<double(ThreadPool&)>;

struct Measurement {
  int threads;
  Pass pass;
  Result result;
};

void visit(Measurement& measurement, const ThreadPlacement& placement) {
  ThreadPool pool(measurement.threads, placement.cpus);
  if (measurement.threads >= placement.default_threads) {
    for (const Stopwatch settling; settling.seconds() < kSettlingSeconds;) measurement.pass(pool);
  }
  const Stopwatch total;
  for (int pass = 0;
       pass < kFewestPassesPerVisit || (pass < kPassesPerVisit && total.seconds() < kVisitSeconds);
       ++pass) {
    const Stopwatch stopwatch;
    const double amount = measurement.pass(pool);
    measurement.result.samples.push_back(amount / stopwatch.seconds());
  }
}

std::set<int> thread_counts(const ThreadPlacement& placement) {
  std::set<int> counts{placement.default_threads, std::min(placement.cores, placement.most_threads),
                       placement.most_threads};
  for (int threads = 1; threads < placement.most_threads; threads *= 2) counts.insert(threads);
  return counts;
}

Pass fastest_reading(const MemoryReader& reader, ThreadPool& pool) {
  return [&reader, pattern = reader.fastest_pattern(pool)](ThreadPool& threads) {
    reader.read_all(pattern, threads);
    return static_cast<double>(reader.bytes()) / 1e9;
  };
}

Pass peak_arithmetic(int64_t (*peak)(int rounds)) {
  return [peak](ThreadPool& pool) {
    constexpr int kRounds = 100'000;
    constexpr int64_t kTasksPerThread = 32;
    std::atomic<int64_t> multiply_adds = 0;
    pool.for_each(kTasksPerThread * pool.size(),
                  [&](int64_t /*task*/, int /*thread*/) { multiply_adds += peak(kRounds); });
    return 2e-12 * static_cast<double>(multiply_adds);
  };
}

void describe_buffer(int64_t bytes, const Machine& machine, Result& result) {
  result.settings.set(setting_key::kBufferBytes, bytes);
  if (bytes >= kBufferToCacheRatio / 2 * machine.cache_bytes) return;
  result.warnings.push_back(
      {WarningCode::kSmallBuffer,
       fmt::format("only {} was free to read from, beside {} of cache, so the bandwidth may be too "
                   "high. Free some memory and run 'llm-dyno probe --force'.",
                   format_bytes(bytes), format_bytes(machine.cache_bytes))});
}

}  // namespace

std::vector<Result> probe_cpu(const Machine& machine, int64_t most_buffer_bytes) {
  const Stopwatch total;
  const KernelSet& kernels = *available_kernel_sets().front();
  const ThreadPlacement& placement = machine.placement;
  const int64_t wanted = std::max(kSmallestBufferBytes, kBufferToCacheRatio * machine.cache_bytes);
  const MemoryReader reader(std::min(wanted, most_buffer_bytes), placement);

  std::vector<Measurement> measurements;
  const auto add = [&](FixedTest test, Unit unit, int threads, Pass pass) {
    measurements.push_back({threads,
                            std::move(pass),
                            {.kind = ResultKind::kProbe,
                             .backend = "cpu",
                             .label = "cpu",
                             .device = machine.cpu_name,
                             .test = test,
                             .settings = {{"threads", threads}, {"instruction_set", kernels.name}},
                             .unit = unit}});
  };
  for (const int threads : thread_counts(placement)) {
    ThreadPool pool(threads, placement.cpus);
    add(FixedTest::kBandwidth, Unit::kGigabytesPerSecond, threads, fastest_reading(reader, pool));
    describe_buffer(reader.bytes(), machine, measurements.back().result);
  }
  add(FixedTest::kFp32, Unit::kTeraOpsPerSecond, placement.most_threads,
      peak_arithmetic(kernels.probe.float_peak));
  add(FixedTest::kInt8, Unit::kTeraOpsPerSecond, placement.most_threads,
      peak_arithmetic(kernels.probe.integer_peak));
  if (kernels.probe.bfloat_peak != nullptr) {
    add(FixedTest::kBf16, Unit::kTeraOpsPerSecond, placement.most_threads,
        peak_arithmetic(kernels.probe.bfloat_peak));
  }

  for (int turn = 0; turn < kVisits && (turn == 0 || total.seconds() < kLastVisitSeconds); ++turn) {
    for (Measurement& measurement : measurements) visit(measurement, placement);
  }
  std::vector<Result> results;
  for (Measurement& measurement : measurements) {
    measurement.result.summarize();
    results.push_back(std::move(measurement.result));
  }
  return results;
}

}  // namespace dyno
