// This is the cpu runtime with one fault in its kernels, which DYNO_FAULT names. It shows that the
// checks and the verdicts catch what they are there for.
#include <cstdlib>

#include "base/clock.h"
#include "base/os/environment.h"
#include "base/text.h"
#include "compute/kernels/instruction_sets.h"
#include "runtimes/cpu/cpu_provider.h"

namespace dyno {
namespace {

constexpr TensorType kFaultyType = TensorType::kQ4_0;

const KernelSet& sound() {
  static const KernelSet& kernels = selected_kernel_set();
  return kernels;
}

// Each call takes DYNO_SLOWER_PERCENT longer, or a tenth, whatever the machine's speed at the
// moment.
void multiply_slowly(const MatmulTask& task) {
  static const double factor =
      1 + 0.01 * static_cast<double>(
                     parse_integer(environment_variable("DYNO_SLOWER_PERCENT")).value_or(10));
  const Stopwatch stopwatch;
  sound().matrix(kFaultyType, WeightLayout::kRepacked)->multiply(task);
  for (const double until = factor * stopwatch.seconds(); stopwatch.seconds() < until;) {
  }
}

// This spoils one value of the middle token, as a bug in a tile's remainder would.
void multiply_wrongly(const MatmulTask& task) {
  sound().matrix(kFaultyType, WeightLayout::kRepacked)->multiply(task);
  task.outputs[(task.tokens > 5 ? 5 : 0) * task.output_stride + 1] += 20;
}

template <void (*Multiply)(const MatmulTask&)>
const MatrixKernels* matrix_with(TensorType type, WeightLayout layout) {
  static MatrixKernels faulty = *sound().matrix(kFaultyType, WeightLayout::kRepacked);
  faulty.multiply = Multiply;
  return type == kFaultyType ? &faulty : sound().matrix(type, layout);
}

void crash(const MatmulTask& /*task*/) {
  std::abort();
}

// This attention misses the last position.
const AttentionKernels* short_sighted_attention(TensorType /*type*/) {
  static AttentionKernels faulty = *sound().attention(TensorType::kF16);
  faulty.attend = [](const AttentionTask& task) {
    AttentionTask shorter = task;
    --shorter.end;
    sound().attention(TensorType::kF16)->attend(shorter);
  };
  return &faulty;
}

const KernelSet& faulty_kernel_set() {
  static KernelSet kernels = sound();
  const std::string fault = environment_variable("DYNO_FAULT");
  if (fault == "slow") kernels.matrix = matrix_with<multiply_slowly>;
  if (fault == "product") kernels.matrix = matrix_with<multiply_wrongly>;
  if (fault == "crash") kernels.matrix = matrix_with<crash>;
  if (fault == "attention") kernels.attention = short_sighted_attention;
  if (fault == "rope") {
    kernels.row.rope = [](float* head, const float* angles, int pairs, RopePairing pairing) {
      sound().row.rope(head, angles, pairs - 1, pairing);
    };
  }
  if (fault == "norm") {
    kernels.row.layer_norm = [](const float* input, const float* weights, const float* /*biases*/,
                                int size, float epsilon, float* output) {
      sound().row.rms_norm(input, weights, size, epsilon, output);
    };
  }
  if (fault == "lora") {
    kernels.low_rank.accumulate_b = [](const float*, int, int, const float*, float*) {};
  }
  return kernels;
}

}  // namespace
}  // namespace dyno

int main() {
  return dyno::serve_requests([] { return dyno::make_cpu_provider(dyno::faulty_kernel_set()); });
}
