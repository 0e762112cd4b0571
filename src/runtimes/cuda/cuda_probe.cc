// Measures a GPU's roofline. Each kernel's output is checked, and each time comes from CUDA events.
#include "runtimes/cuda/cuda_probe.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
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
constexpr uint32_t kTwoHalvesSigns = 0x80008000;

// Returns the sum of all the products in one round of ProbeLoop::kByteTiles. Words 0 and 1 of a
// left fragment share their columns with the first word of a right one, and words 2 and 3 with its
// second, in lanes that are equal modulo 4.
int64_t sum_of_byte_tiles(std::span<const int8_t> bytes) {
  int64_t lefts[32] = {};
  int64_t rights[32] = {};
  for (size_t index = 0; index < bytes.size(); ++index) {
    const size_t word = index / 4 % 4;
    const size_t column = index / sizeof(Words) % 4 * 4 + index % 4;
    if (index < 4 * sizeof(Words) * kLanes) {
      lefts[word / 2 * 16 + column] += bytes[index];
    } else {
      rights[word % 2 * 16 + column] += bytes[index];
    }
  }
  return std::inner_product(std::begin(lefts), std::end(lefts), rights, int64_t{0});
}

class Prober {
 public:
  Prober(const GpuFacts& gpu, const ProbeSizes& sizes) : queue_(gpu), sizes_(sizes) {}

  Result reading(int64_t max_buffer_bytes) {
    const GpuFacts& gpu = queue_.gpu();
    constexpr int64_t kStepBytes = ProbeArguments::kBlockWords * sizeof(uint32_t);
    const int64_t allowed =
        std::min({kBufferToCacheRatio * gpu.l2_bytes, max_buffer_bytes, free_gpu_bytes(gpu) / 2});
    const int64_t steps = std::max<int64_t>(1, allowed / kStepBytes);
    const int64_t count = steps * ProbeArguments::kBlockWords;
    const ProbeArguments task{filled({.count = count}), count};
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

  // Times the instruction that our tile kernel and llama.cpp's use, on random bytes.
  Result byte_tiles() {
    std::vector<int8_t> bytes(5 * sizeof(Words) * kLanes);
    const int rounds = divide_up(sizes_.rounds, 4);
    const ProbeArguments task{filled({.count = std::ssize(bytes) / 4, .random_bits = ~0U}), rounds};
    queue_.read(task.words, bytes.data(), std::ssize(bytes));
    const int blocks = sizes_.blocks * queue_.gpu().multiprocessors;
    const int64_t warp_rounds =
        int64_t{blocks} * probe_kernel(ProbeLoop::kByteTiles).threads / kLanes * rounds;
    return sample(
        FixedTest::kInt8, Unit::kTeraOpsPerSecond,
        2e-12 * static_cast<double>(warp_rounds) * ProbeArguments::kByteTiles * 16 * 8 * 32,
        proven(ProbeLoop::kByteTiles, blocks, task, warp_rounds * sum_of_byte_tiles(bytes)));
  }

  // Times a square GEMM, as large as the memory allows. Its values are 1 and -1 at random, because
  // constant data draws less power and so runs at higher clocks. Returns nothing if cuBLASLt has no
  // algorithm for it.
  std::optional<Result> tensor_cores() {
    int size = sizes_.square;
    while (size > 256 && int64_t{16} * size * size > free_gpu_bytes(queue_.gpu())) size /= 2;
    const int64_t values = int64_t{size} * size;
    const uint32_t* signs =
        filled({.count = values, .random_bits = kTwoHalvesSigns, .fixed_bits = kTwoHalvesOfOne});
    const BlasMatmul matmul{RowForm::kFloat16,
                            signs,
                            signs + values / 2,
                            queue_.memory().take<float>(values),
                            size,
                            size,
                            size,
                            size};
    if (!queue_.blas().can_run(matmul)) return std::nullopt;
    queue_.multiply(matmul);
    require_last_outputs(matmul);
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

  // Checks the last token's last outputs against the signs that they come from.
  void require_last_outputs(const BlasMatmul& matmul) {
    constexpr int kChecked = 16;
    const int64_t size = matmul.columns;
    std::vector<uint16_t> rows(static_cast<size_t>(kChecked * size));
    std::vector<uint16_t> token(static_cast<size_t>(size));
    float outputs[kChecked];
    queue_.read(static_cast<const uint16_t*>(matmul.weights) + (size - kChecked) * size,
                rows.data(), 2 * std::ssize(rows));
    queue_.read(static_cast<const uint16_t*>(matmul.inputs) + (size - 1) * size, token.data(),
                2 * size);
    queue_.read(matmul.outputs + size * size - kChecked, outputs, sizeof outputs);
    for (int row = 0; row < kChecked; ++row) {
      const int agreeing = std::inner_product(token.begin(), token.end(), &rows[row * size], 0,
                                              std::plus{}, std::equal_to{});
      require_answer(outputs[row] == static_cast<float>(2 * agreeing - size));
    }
  }

  uint32_t* filled(ProbeArguments task) {
    task.words = queue_.memory().take<uint32_t>(task.count);
    queue_.launch(probe_kernel(ProbeLoop::kFill), {4 * queue_.gpu().multiprocessors}, task);
    return task.words;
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
  results.push_back(Prober(gpu, sizes).byte_tiles());
  return results;
}

}  // namespace dyno::cuda
