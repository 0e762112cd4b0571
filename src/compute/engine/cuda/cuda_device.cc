#include "compute/engine/cuda/cuda_device.h"

#include "base/units.h"
#include "compute/engine/cuda/attention.h"
#include "compute/engine/cuda/feed_forward.h"
#include "compute/engine/cuda/row_steps.h"

namespace dyno::cuda {
namespace {

class CudaDevice final : public Device {
 public:
  CudaDevice(const GpuFacts& gpu, int threads) : queue_(gpu), threads_(threads) {}

  float* allocate(int64_t floats) override { return queue_.memory().take<float>(floats); }

  void write(std::span<const float> host, float* device) override {
    queue_.write(host.data(), device, static_cast<int64_t>(host.size_bytes()));
  }

  void read(const float* device, std::span<float> host) override {
    queue_.read(device, host.data(), static_cast<int64_t>(host.size_bytes()));
  }

  void finish() override { queue_.finish(); }

  double seconds_of(const std::function<void()>& work) override { return queue_.seconds_of(work); }

  const Matrix* upload(const Tensor& tensor, const LowRankUpdate* update,
                       WeightLayout /*layout*/) override {
    return matrices_.emplace_back(upload_matrix(queue_, tensor, update, threads_)).get();
  }

  Cache* create_cache(const CacheShape& shape) override {
    return &caches_.emplace_back(queue_, shape);
  }

  const DevicePlan* compile(const Request& request, const Plan& plan) override {
    const std::optional<GpuPlan> own = read_plan(request, plan);
    return own ? &plans_.emplace_back(*own) : nullptr;
  }

  void project(const Input& input, std::span<const Projection> projections,
               const DevicePlan* plan) override {
    matmuls_.run(
        {rows_of(input.values, projections.front().matrix->columns, input.norm), input.tokens},
        projections, gpu_plan(plan));
  }

  void attend(const AttentionStep& step, Cache& cache, const DevicePlan* plan) override {
    attention_.run(step, static_cast<GpuCache&>(cache), gpu_plan(plan));
  }

  void feed_forward(const Input& input, const FeedForward& weights, const Output& output,
                    const FeedForwardPlans& plans) override {
    feed_forward_.run(input, weights, output, plans);
  }

  void normalize(const Input& input, int size, const Output& output) override {
    write_rows(queue_, input.tokens, rows_of(input.values, size, input.norm), output);
  }

  void rotate(float* values, int tokens, int heads, int head_size,
              const Rotation& rotation) override {
    const SequenceRun all[] = {{tokens}};
    attention_.rotate_and_store(
        {.queries = values, .sequences = all, .heads = heads, .rotation = rotation}, head_size, {});
  }

  void set_timer(OperationTimer* timer) override { queue_.set_timer(timer); }
  void end_of(Operation operation) override { queue_.end_of(operation); }

 private:
  Queue queue_;
  int threads_;
  std::vector<std::unique_ptr<GpuMatrix>> matrices_;
  std::deque<GpuCache> caches_;
  std::deque<GpuPlan> plans_;
  Matmuls matmuls_{queue_};
  FeedForwardRunner feed_forward_{queue_, matmuls_};
  AttentionRunner attention_{queue_};
};

}  // namespace

std::unique_ptr<Device> make_cuda_device(const GpuFacts& gpu, int threads) {
  return std::make_unique<CudaDevice>(gpu, threads);
}

CaseAllowances allowances_of(const GpuFacts& gpu) {
  // A CUDA event is off by about a microsecond, and a graph takes a few microseconds to start.
  return {.min_rotation_bytes = gpu.cold_bytes(),
          .shortest_batch_seconds = 1e-3,
          .rounds_to_16_bits = true};
}

TuningTarget make_cuda_target(const GpuFacts& gpu, int threads) {
  // One host thread drives the GPU, so a profile is valid for any value of -t.
  return {.identity = {gpu.name, gpu.instruction_set(), gpu.multiprocessors,
                       whole_gibibytes(gpu.memory_bytes), 1,
                       DYNO_CUDA_KERNEL_SET ", " + library_versions()},
          .candidates = candidate_plans,
          .knows = [](const Request& request,
                      const Plan& plan) { return read_plan(request, plan).has_value(); },
          .make_device = [gpu, threads] { return make_cuda_device(gpu, threads); },
          .allowances = allowances_of(gpu),
          .is_gpu = true};
}

}  // namespace dyno::cuda
