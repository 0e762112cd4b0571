// Measures a GPU's roofline. Each kernel's output is checked, and each time comes from CUDA events.
#include "runtimes/cuda/cuda_probe.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/units.h"
#include "compute/engine/cuda/queue.h"
#include "runtimes/service/probe_keys.h"

namespace dyno::cuda {
namespace {

// The buffer is this many times the L2 cache. On an H100 that is 3 GiB, or a millisecond of
// reading.
constexpr int64_t kBufferToCacheRatio = 64;
// Below this ratio, cache hits may inflate the bandwidth, and the result gets a warning.
constexpr int64_t kSmallBufferToCacheRatio = 8;
// These bits are two FP16 values of 1.0.
constexpr uint32_t kTwoHalvesOfOne = 0x3c003c00;

class Prober {
 public:
  Prober(const GpuFacts& gpu, const ProbeSizes& sizes) : queue_(gpu), sizes_(sizes) {}

  Result reading(int64_t max_buffer_bytes) {
    const GpuFacts& gpu = queue_.gpu();
    constexpr int64_t kStepBytes = ProbeArguments::kBlockWords * sizeof(uint32_t);
    const int64_t allowed =
        std::min({kBufferToCacheRatio * gpu.l2_bytes, max_buffer_bytes, free_gpu_bytes() / 2});
    const int64_t steps = std::max<int64_t>(1, allowed / kStepBytes);
    const int64_t count = steps * ProbeArguments::kBlockWords;
    const ProbeArguments task{filled(count, 0, 1), count};
    // It depends on the GPU whether one block for each step or a grid-stride loop is faster.
    std::pair<double, Work> fastest{HUGE_VAL, {}};
    for (const int64_t blocks :
         {steps, int64_t{4} * gpu.multiprocessors, int64_t{64} * gpu.multiprocessors}) {
      const Work work = proven(ProbeLoop::kRead, static_cast<int>(std::min(blocks, steps)), task,
                               static_cast<uint64_t>(count) / 2 * static_cast<uint64_t>(count - 1));
      if (const double seconds = median(times_of(work)); seconds < fastest.first) {
        fastest = {seconds, work};
      }
    }
    Result result = sample(FixedTest::kBandwidth, Unit::kGigabytesPerSecond,
                           1e-9 * static_cast<double>(steps * kStepBytes), fastest.second);
    describe_reading(steps * kStepBytes, result);
    return result;
  }

  Result arithmetic(FixedTest test, ProbeLoop loop) {
    const bool in_halves = loop == ProbeLoop::kHalves;
    const int blocks = sizes_.blocks * queue_.gpu().multiprocessors;
    const int64_t multiply_adds = int64_t{blocks} * probe_kernel(loop).threads * sizes_.rounds *
                                  ProbeArguments::kChains * (in_halves ? 2 : 1);
    const ProbeArguments task{.count = sizes_.rounds,
                              .first = in_halves ? kTwoHalvesOfOne : std::bit_cast<uint32_t>(1.0F)};
    return sample(test, Unit::kTeraOpsPerSecond, 2e-12 * static_cast<double>(multiply_adds),
                  proven(loop, blocks, task, multiply_adds));
  }

  // Times a square GEMM of ones, as large as the memory allows. Returns nothing if cuBLASLt has no
  // algorithm for it.
  std::optional<Result> tensor_cores() {
    int size = sizes_.square;
    while (size > 256 && int64_t{16} * size * size > free_gpu_bytes()) size /= 2;
    const int64_t values = int64_t{size} * size;
    const BlasMatmul matmul{RowForm::kFloat16,
                            filled(values / 2, kTwoHalvesOfOne, 0),
                            filled(values / 2, kTwoHalvesOfOne, 0),
                            queue_.memory().take<float>(values),
                            size,
                            size,
                            size,
                            size};
    if (!queue_.blas().can_run(matmul)) return std::nullopt;
    queue_.multiply(matmul);
    float last = 0;
    queue_.read(matmul.outputs + values - 1, &last, sizeof last);
    require_answer(last == static_cast<float>(size));
    Result result = sample(FixedTest::kFp16Tensor, Unit::kTeraOpsPerSecond,
                           2e-12 * std::pow(size, 3), [&] { queue_.multiply(matmul); });
    result.settings.set(setting_key::kSquare, size);
    return result;
  }

 private:
  using Work = std::function<void()>;

  static void require_answer(bool is_right) {
    if (!is_right) {
      throw Error("the GPU gave the probe a wrong answer. Test its memory and its driver.");
    }
  }

  uint32_t* filled(int64_t count, uint32_t first, uint32_t step) {
    auto* words = queue_.memory().take<uint32_t>(count);
    queue_.launch(probe_kernel(ProbeLoop::kFill), {4 * queue_.gpu().multiprocessors},
                  {words, count, first, step});
    return words;
  }

  // Runs the kernel once, checks the low 32 bits of its sum, and returns a function that launches
  // it.
  Work proven(ProbeLoop loop, int blocks, ProbeArguments task, uint64_t expected) {
    const auto kernel = probe_kernel(loop);
    std::vector<uint32_t> proofs(static_cast<size_t>(blocks) * kernel.threads / kLanes);
    task.proofs = queue_.memory().take<uint32_t>(std::ssize(proofs));
    Work work = [this, kernel, blocks, task] { queue_.launch(kernel, {blocks}, task); };
    work();
    queue_.read(task.proofs, proofs.data(), std::ssize(proofs) * int64_t{sizeof(uint32_t)});
    require_answer(std::accumulate(proofs.begin(), proofs.end(), 0U) ==
                   static_cast<uint32_t>(expected));
    return work;
  }

  std::vector<double> times_of(const Work& work) {
    for (const Stopwatch settling; settling.seconds() < sizes_.settling_seconds;) {
      queue_.seconds_of(work);
    }
    std::vector<double> seconds(static_cast<size_t>(sizes_.samples));
    for (double& own : seconds) own = queue_.seconds_of(work);
    return seconds;
  }

  Result sample(FixedTest test, Unit unit, double amount, const Work& work) {
    Result result{.kind = ResultKind::kProbe, .backend = "cuda", .test = test, .unit = unit};
    result.settings.set(setting_key::kRuntimeDevice, queue_.gpu().runtime_name());
    result.settings.set(setting_key::kInstructionSet, queue_.gpu().instruction_set());
    for (const double seconds : times_of(work)) result.samples.push_back(amount / seconds);
    result.summarize();
    return result;
  }

  void describe_reading(int64_t bytes, Result& result) const {
    const GpuFacts& gpu = queue_.gpu();
    result.settings.set(setting_key::kBufferBytes, bytes);
    if (gpu.rated_gigabytes_per_second > 0) {
      result.ceiling = gpu.rated_gigabytes_per_second;
      result.metrics.set(metric_key::kShareOfRated,
                         result.value.value() / gpu.rated_gigabytes_per_second);
    }
    if (bytes >= kSmallBufferToCacheRatio * gpu.l2_bytes) return;
    result.warnings.push_back(
        {WarningCode::kSmallBuffer,
         fmt::format("the GPU read only {}, beside {} of cache, so the bandwidth may be too high. "
                     "Unload its models and run 'llm-dyno probe --force'.",
                     format_bytes(bytes), format_bytes(gpu.l2_bytes))});
  }

  Queue queue_;
  ProbeSizes sizes_;
};

}  // namespace

// Each test frees its memory before the next.
std::vector<Result> probe_gpu(const GpuFacts& gpu, int64_t max_buffer_bytes,
                              const ProbeSizes& sizes) {
  std::vector<Result> results{Prober(gpu, sizes).reading(max_buffer_bytes)};
  results.push_back(Prober(gpu, sizes).arithmetic(FixedTest::kFp32, ProbeLoop::kFloats));
  results.push_back(Prober(gpu, sizes).arithmetic(FixedTest::kFp16, ProbeLoop::kHalves));
  if (const auto tensor = Prober(gpu, sizes).tensor_cores()) results.push_back(*tensor);
  return results;
}

}  // namespace dyno::cuda
