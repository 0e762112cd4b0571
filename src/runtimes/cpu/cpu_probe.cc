#include "runtimes/cpu/cpu_probe.h"

#include <algorithm>
#include <atomic>
#include <functional>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "compute/kernels/instruction_sets.h"
#include "compute/threads/thread_pool.h"
#include "runtimes/cpu/memory_reader.h"
#include "stats/interleave.h"

namespace dyno {
namespace {

constexpr int64_t kSmallestBufferBytes = kGibibyte;
// A cache may keep part of a buffer that does not fit in it. At this ratio, that is at most 1/8.
constexpr int64_t kBufferToCacheRatio = 8;

// The measurements are interleaved over this many rounds, so that a burst of load spoils some
// samples of each, instead of all the samples of one.
constexpr int kProbeRounds = 3;
// No round starts after this time, so that a large machine ends within the host's limit of 25 s.
constexpr double kLastRoundStartSeconds = 14;
constexpr int kMinPassesPerTurn = 2;
constexpr int kMaxPassesPerTurn = 8;
// Once a turn has its minimum of passes, it ends at this time.
constexpr double kTurnSeconds = 0.3;
// Inference is a sustained load. Under such a load clocks settle and a hypervisor moves busy cores
// apart, which can raise their bandwidth by half. Only the thread counts that set the roofline wait
// this long for that.
constexpr double kSettlingSeconds = 0.5;

// A pass runs on the given threads, and returns its work in gigabytes, tera-operations or steps.
using Pass = std::function<double(ThreadPool&)>;

struct Measurement {
  int threads;
  Pass pass;
  Result result;
};

void take_turn(Measurement& measurement, const ThreadPlacement& placement) {
  ThreadPool pool(measurement.threads, placement.sites);
  if (measurement.threads >= placement.default_threads && !is_time(measurement.result.unit)) {
    for (const Stopwatch settling; settling.seconds() < kSettlingSeconds;) measurement.pass(pool);
  }
  const Stopwatch total;
  for (int pass = 0;
       pass < kMinPassesPerTurn || (pass < kMaxPassesPerTurn && total.seconds() < kTurnSeconds);
       ++pass) {
    const Stopwatch stopwatch;
    const double amount = measurement.pass(pool);
    const double rate = amount / stopwatch.seconds();
    measurement.result.samples.push_back(is_time(measurement.result.unit) ? 1e6 / rate : rate);
  }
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

// A step of a forward pass costs this much beside its work. Each thread is offered one task.
double run_empty_steps(ThreadPool& pool) {
  constexpr int kSteps = 2000;
  for (int step = 0; step < kSteps; ++step) {
    pool.for_each(pool.size(), [](int64_t /*task*/, int /*thread*/) {});
  }
  return kSteps;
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

std::vector<Result> probe_cpu(const Machine& machine, int64_t max_buffer_bytes) {
  const Stopwatch total;
  const KernelSet& kernels = *available_kernel_sets().front();
  const ThreadPlacement& placement = machine.placement;
  const int64_t wanted = std::max(kSmallestBufferBytes, kBufferToCacheRatio * machine.cache_bytes);
  const MemoryReader reader(std::min(wanted, max_buffer_bytes), placement);

  std::vector<Measurement> measurements;
  const auto add = [&](FixedTest test, Unit unit, int threads, Pass pass) {
    measurements.push_back({threads,
                            std::move(pass),
                            {.kind = ResultKind::kProbe,
                             .backend = "cpu",
                             .label = "cpu",
                             .device = machine.cpu_name,
                             .test = test,
                             .unit = unit}});
    Properties& settings = measurements.back().result.settings;
    settings.set(setting_key::kThreads, threads);
    settings.set(setting_key::kInstructionSet, std::string(kernels.name));
  };
  for (const int threads : placement.telling_thread_counts()) {
    ThreadPool pool(threads, placement.sites);
    add(FixedTest::kBandwidth, Unit::kGigabytesPerSecond, threads, fastest_reading(reader, pool));
    describe_buffer(reader.bytes(), machine, measurements.back().result);
  }
  add(FixedTest::kFp32, Unit::kTeraOpsPerSecond, placement.max_threads,
      peak_arithmetic(kernels.probe.float_peak));
  add(FixedTest::kInt8, Unit::kTeraOpsPerSecond, placement.max_threads,
      peak_arithmetic(kernels.probe.integer_peak));
  if (kernels.probe.bfloat_peak != nullptr) {
    add(FixedTest::kBf16, Unit::kTeraOpsPerSecond, placement.max_threads,
        peak_arithmetic(kernels.probe.bfloat_peak));
  }
  if (kernels.probe.half_peak != nullptr) {
    add(FixedTest::kFp16, Unit::kTeraOpsPerSecond, placement.max_threads,
        peak_arithmetic(kernels.probe.half_peak));
  }
  for (const int threads : placement.telling_thread_counts()) {
    if (threads > 1) add(FixedTest::kEmptyStep, Unit::kMicroseconds, threads, run_empty_steps);
  }

  const auto wants_round = [&](int round) {
    return round == 0 || (round < kProbeRounds && total.seconds() < kLastRoundStartSeconds);
  };
  interleave(
      measurements, wants_round,
      [&](Measurement& measurement, int /*round*/) { take_turn(measurement, placement); },
      TurnOrder::kFixed);
  std::vector<Result> results;
  for (Measurement& measurement : measurements) {
    measurement.result.summarize();
    results.push_back(std::move(measurement.result));
  }
  return results;
}

}  // namespace dyno
