// Measures a GPU's roofline with ggml's own matmuls, whose outputs are checked.
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "base/os/process.h"
#include "base/units.h"
#include "runtimes/llama/ggml_arena.h"
#include "runtimes/llama/llama_parts.h"
#include "runtimes/service/probe_keys.h"

namespace dyno {
namespace {

// The bandwidth test reads this much, which is far beyond any GPU's cache.
constexpr int64_t kReadBytes = kGibibyte;
// It is split into matrices of this shape, which every Vulkan device can bind.
constexpr int64_t kPieceColumns = 4096;
constexpr int64_t kPieceRows = 4096;
constexpr int64_t kPieceBytes = kPieceColumns * kPieceRows * sizeof(float);

constexpr size_t kGpuSamples = 20;
constexpr size_t kMinGpuSamples = 3;
constexpr double kSamplingSeconds = 2;
// The GEMM grows until it takes this long, so that the cost of launching a graph is negligible.
constexpr double kLongEnoughSeconds = 0.03;
constexpr int64_t kLargestSquare = 8192;

// Multiplies matrices of ones by activations of 1/64, so that the outputs are known.
class KnownMatmuls {
 public:
  KnownMatmuls(ggml_backend_dev_t device, ggml_type type, int64_t columns, int64_t rows,
               int64_t tokens)
      : arena_(device, 1), type_(type), columns_(columns), rows_(rows) {
    inputs_ =
        arena_.tensor(GGML_TYPE_F32, columns, tokens, std::vector(columns * tokens, kInput).data());
  }

  void add_matrices(int64_t count) {
    const std::vector<float> floats(type_ == GGML_TYPE_F32 ? columns_ * rows_ : 0, 1);
    const std::vector<ggml_fp16_t> halves(type_ == GGML_TYPE_F16 ? columns_ * rows_ : 0,
                                          ggml_fp32_to_fp16(1));
    const void* ones = floats.empty() ? static_cast<const void*>(halves.data()) : floats.data();
    while (std::ssize(matrices_) < count) {
      matrices_.push_back(arena_.weights(type_, columns_, rows_, 1, ones));
    }
    std::vector<ggml_tensor*> outputs;
    graph_ = arena_.graph([&](ggml_context* context, ggml_cgraph* graph) {
      for (ggml_tensor* matrix : matrices_) {
        ggml_build_forward_expand(graph,
                                  outputs.emplace_back(ggml_mul_mat(context, matrix, inputs_)));
      }
    });
    arena_.compute(graph_);  // This also compiles its shaders.
    for (const ggml_tensor* output : outputs) {
      float last = 0;
      ggml_backend_tensor_get(output, &last, ggml_nbytes(output) - sizeof last, sizeof last);
      // Sums in half precision stop growing at 2048 terms.
      const float expected = static_cast<float>(columns_) * kInput;
      if (!(last <= 1.01F * expected && last >= 0.99F * std::min(expected, 2048 * kInput))) {
        throw Error("the device gave {} for a matmul whose result is {}. Check its driver.", last,
                    expected);
      }
    }
  }

  double seconds() {
    const Stopwatch stopwatch;
    arena_.compute(graph_);
    return stopwatch.seconds();
  }

  Result sample(FixedTest test, Unit unit, double amount) {
    Result result{.kind = ResultKind::kProbe, .backend = "llama", .test = test, .unit = unit};
    for (const Stopwatch total;
         result.samples.size() < kMinGpuSamples ||
         (result.samples.size() < kGpuSamples && total.seconds() < kSamplingSeconds);) {
      result.samples.push_back(amount / seconds());
    }
    result.summarize();
    return result;
  }

 private:
  static constexpr float kInput = 1.0F / 64;

  GgmlArena arena_;
  ggml_type type_;
  int64_t columns_;
  int64_t rows_;
  ggml_tensor* inputs_ = nullptr;
  std::vector<ggml_tensor*> matrices_;
  ggml_cgraph* graph_ = nullptr;
};

Result probe_reading(ggml_backend_dev_t device, int64_t max_buffer_bytes) {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  ggml_backend_dev_memory(device, &free_bytes, &total_bytes);
  const int64_t allowed =
      std::min({kReadBytes, max_buffer_bytes, static_cast<int64_t>(free_bytes / 2)});
  KnownMatmuls matmuls(device, GGML_TYPE_F32, kPieceColumns, kPieceRows, 1);
  matmuls.add_matrices(1);
  // A device too slow to read it all in time has no cache that would matter.
  const auto affordable =
      static_cast<int64_t>(kSamplingSeconds / kMinGpuSamples / matmuls.seconds());
  const int64_t pieces = std::max<int64_t>(1, std::min(allowed / kPieceBytes, affordable));
  matmuls.add_matrices(pieces);
  Result result = matmuls.sample(FixedTest::kBandwidth, Unit::kGigabytesPerSecond,
                                 1e-9 * static_cast<double>(pieces * kPieceBytes));
  result.settings.set(setting_key::kBufferBytes, pieces * kPieceBytes);
  if (allowed < kReadBytes / 2) {
    result.warnings.push_back(
        {WarningCode::kSmallBuffer,
         fmt::format("only {} of the GPU's memory could be read, so its cache may have raised the "
                     "bandwidth. Unload its models and run 'llm-dyno probe --force'.",
                     format_bytes(pieces * kPieceBytes))});
  }
  return result;
}

Result probe_squares(ggml_backend_dev_t device, ggml_type type, FixedTest test) {
  for (int64_t size = 256;; size *= 2) {
    KnownMatmuls matmuls(device, type, size, size, size);
    matmuls.add_matrices(1);
    if (size < kLargestSquare && matmuls.seconds() < kLongEnoughSeconds) continue;
    Result result = matmuls.sample(test, Unit::kTeraOpsPerSecond, 2e-12 * std::pow(size, 3));
    result.settings.set(setting_key::kSquare, size);
    return result;
  }
}

}  // namespace

std::vector<Result> probe_ggml_device(ggml_backend_dev_t device, int64_t max_buffer_bytes) {
  // Otherwise cuBLAS would round FP32 inputs to TF32 and use the tensor cores.
  set_environment_variable("NVIDIA_TF32_OVERRIDE", "0");
  std::vector<Result> results{probe_reading(device, max_buffer_bytes)};
  for (const auto& [type, test] :
       {std::pair{GGML_TYPE_F32, FixedTest::kFp32}, {GGML_TYPE_F16, FixedTest::kFp16}}) {
    try {
      results.push_back(probe_squares(device, type, test));
    } catch (const Unavailable&) {  // That figure stays unknown.
    }
  }
  for (Result& result : results) {
    result.settings.set(setting_key::kRuntimeDevice, ggml_backend_dev_name(device));
  }
  return results;
}

}  // namespace dyno
