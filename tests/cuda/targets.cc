// Measures the cuda runtime against its targets on the first GPU. Exits 3 if it misses one.
#include "base/error.h"
#include "compute/engine/cuda/cuda_device.h"
#include "runtimes/cuda/cuda_probe.h"

namespace dyno::cuda {
namespace {

constexpr double kBatchSeconds = 2e-3;
constexpr size_t kBatches = 9;

// These are the shapes of Llama 3.1 8B: QKV, the attention output, gate and up, and down.
constexpr std::pair<int, int> kMatrices[] = {
    {6144, 4096}, {4096, 4096}, {28672, 4096}, {4096, 14336}};

// Returns, for each plan name, the median time of its best plan, as tuning would find it.
std::map<std::string, double> best_seconds(const TuningTarget& target, const KernelCase& shape,
                                           const Request& request) {
  const auto device = target.make_device();
  const auto prepared = make_device_case({shape, device.get(), 0, target.allowances});
  std::map<std::string, double> best;
  for (const Plan& plan : target.candidates(request, Breadth::kLikely)) {
    prepared->plan = device->compile(request, plan);
    prepared->restart();
    prepared->run();
    prepared->check(target.allowances);
    const auto calls =
        static_cast<int64_t>(kBatchSeconds / prepared->time_calls(device.get(), 1)) + 1;
    std::vector<double> seconds(kBatches);
    for (double& own : seconds) own = prepared->time_calls(device.get(), calls);
    double& so_far = best.try_emplace(plan.name, median(seconds)).first->second;
    so_far = std::min(so_far, median(seconds));
  }
  return best;
}

bool meets_targets() {
  const GpuFacts gpu = select_gpu("");
  const TuningTarget target = make_cuda_target(gpu, 8);
  fmt::print("{}, {}\n", gpu.name, describe_software(gpu));
  bool all_met = true;
  const auto judge = [&](const std::string& name, double share, double least, const char* whole) {
    all_met &= share >= least;
    fmt::print("{:6} {:42} {:6.1f}% of {} (target {:.0f}%)\n", share >= least ? "met" : "MISSED",
               name, 100 * share, whole, 100 * least);
  };
  const Result probe = probe_gpu(gpu, INT64_MAX).front();
  judge("probe", probe.metrics.get(metric_key::kShareOfRated).value_or(0), 0.9,
        "the rated bandwidth");
  const auto share_of_probe = [&](const KernelCase& shape, double seconds) {
    return 1e-9 * shape.work().bytes / seconds / probe.value.value();
  };
  for (const char* type : {"f16", "q8_0", "q6_k", "q4_k"}) {
    for (const auto& [rows, columns] : kMatrices) {
      const KernelCase shape =
          parse_kernel_case(fmt::format("matmul/{}-{}x{}-t1", type, rows, columns));
      const auto best = best_seconds(
          target, shape, DenseRequest{Phase::kDecode, DenseRole::kDown, 1, columns, rows, type});
      judge(shape.name(), share_of_probe(shape, best.at("vector")), 0.9, "the probe");
      judge(shape.name(), best.at("cublaslt") / best.at("vector"), 1, "cuBLASLt's speed");
    }
  }
  for (const int tokens : {4, 17, 64}) {
    const KernelCase shape = parse_kernel_case(fmt::format("matmul/q4_k-4096x14336-t{}", tokens));
    const auto best =
        best_seconds(target, shape,
                     DenseRequest{Phase::kPrefill, DenseRole::kDown, tokens, 14336, 4096, "q4_k"});
    judge(shape.name(), best.at("cublaslt") / best.at("tiles"), 1, "cuBLASLt's speed");
  }
  const KernelCase deep = parse_kernel_case("attention/decode-f16-h32-kv8-d128-n32768");
  const auto best = best_seconds(target, deep, AttentionRequest{.max_context = deep.positions});
  judge(deep.name(), share_of_probe(deep, best.at("split-kv")), 0.8, "the probe");
  return all_met;
}

}  // namespace
}  // namespace dyno::cuda

int main() {
  try {
    return dyno::cuda::meets_targets() ? 0 : 3;
  } catch (const std::exception& failure) {
    fmt::print(stderr, "{}\n", failure.what());
    return 1;
  }
}
