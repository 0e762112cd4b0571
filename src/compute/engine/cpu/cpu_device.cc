#include "compute/engine/cpu/cpu_device.h"

#include <algorithm>
#include <deque>

#include "base/arithmetic.h"
#include "base/units.h"
#include "compute/engine/cpu/attention.h"
#include "compute/engine/cpu/feed_forward.h"
#include "compute/engine/cpu/query_gates.h"
#include "compute/ops/delta_net_scheduler.h"
#include "compute/ops/row_steps.h"

namespace dyno {
namespace {

// Carves allocations out of large buffers, so that they share huge pages instead of each being
// rounded up to one.
class Arena {
 public:
  uint8_t* take(int64_t bytes) {
    bytes = round_up<int64_t>(bytes, 64);
    if (buffers_.empty() || used_ + bytes > buffers_.back().size()) {
      buffers_.emplace_back(std::max(bytes, kGibibyte));
      used_ = 0;
    }
    return buffers_.back().bytes() + std::exchange(used_, used_ + bytes);
  }

 private:
  std::vector<PageBuffer> buffers_;
  int64_t used_ = 0;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(const KernelSet& kernels, int threads, const std::vector<ThreadSite>& sites,
            ThreadPool::Simulator simulator)
      : workers_(kernels, threads, sites, std::move(simulator)),
        weights_(static_cast<size_t>(workers_.pool().layout().nodes())) {}

  float* allocate(int64_t floats) override {
    return reinterpret_cast<float*>(activations_.take(floats * int64_t{sizeof(float)}));
  }

  void write(std::span<const float> host, float* device) override {
    std::copy(host.begin(), host.end(), device);
  }

  void read(const float* device, std::span<float> host) override {
    std::copy_n(device, host.size(), host.begin());
  }

  void read_logits(const float* device, std::span<float> host, float cap) override {
    constexpr int64_t kTaskLogits = 8192;
    const int64_t count = std::ssize(host);
    workers_.pool().for_each(divide_up(count, kTaskLogits), [&](int64_t task, int /*thread*/) {
      const int64_t first = task * kTaskLogits;
      const auto size = static_cast<int>(std::min(kTaskLogits, count - first));
      if (cap == 0) {
        std::copy_n(device + first, size, &host[first]);
      } else {
        workers_.kernels().row.soft_cap(device + first, cap, size, &host[first]);
      }
    });
  }

  const Matrix* upload(const Tensor& tensor, const LowRankUpdate* update,
                       WeightLayout layout) override {
    cpu::PackedMatrix& matrix = matrices_.emplace_back(tensor, workers_.kernels(), layout);
    std::vector<uint8_t*> memory(weights_.size());
    for (int node = 0; node < std::ssize(memory); ++node) {
      memory[node] = weights_[node].take(matrix.bytes_on(node, workers_.pool().layout()));
    }
    matrix.pack(tensor, memory, workers_.pool());
    if (update != nullptr) {
      uint8_t* own = weights_.front().take(matrix.update_bytes(update->rank));
      matrix.pack_update(*update, reinterpret_cast<float*>(own));
    }
    return &matrix;
  }

  Cache* create_cache(const CacheShape& shape) override {
    cpu::BlockCache& cache = caches_.emplace_back(shape, workers_.kernels());
    cache.data = activations_.take(cache.bytes());
    return &cache;
  }

  const DevicePlan* compile(const Request& request, const Plan& plan) override {
    const std::optional<cpu::CpuPlan> own = cpu::read_plan(request, plan);
    return own ? &plans_.emplace_back(*own) : nullptr;
  }

  void project(const Input& input, std::span<const Projection> projections,
               const DevicePlan* plan) override {
    inputs_.reset(input);
    for (const Projection& projection : projections) {
      const cpu::PackedMatrix& matrix = cpu::packed(projection.matrix);
      batch_.add(
          {.weights = {&matrix, inputs_.rows_for(matrix), projection.bias, projection.scales},
           .tokens = input.tokens,
           .outputs = projection.output,
           .accumulate = projection.accumulate});
    }
    batch_.run(cpu::cpu_plan(plan));
  }

  void attend(const AttentionStep& step, Cache& cache, const DevicePlan* plan) override {
    const int size = cache.shape.head_size;
    attention_.run(step.has_query_gates ? query_gates_.remove_from(step, size) : step,
                   static_cast<cpu::BlockCache&>(cache), cpu::cpu_plan(plan));
    if (step.has_query_gates) query_gates_.apply(step, size);
  }

  void delta_net(const DeltaNetStep& step, const DevicePlan* plan) override {
    delta_net_.run(step, cpu::cpu_plan(plan));
  }

  void feed_forward(const Input& input, const FeedForward& weights, const Output& output,
                    const FeedForwardPlans& plans) override {
    feed_forward_.run(input, weights, output, plans);
  }

  void normalize(const Input& input, int size, const Output& output) override {
    const RowKernels& kernels = workers_.kernels().row;
    if (output.accumulate) workers_.reserve_scratch(size * int64_t{sizeof(float)});
    cpu::for_each_token(workers_, input.tokens, size, [&](int64_t token, int thread) {
      float* target = output.values + token * size;
      float* normalized =
          output.accumulate ? reinterpret_cast<float*>(workers_.scratch(thread)) : target;
      cpu::normalize_row(kernels, input.norm, input.values + token * size, size, normalized);
      if (output.accumulate) kernels.add_scaled(target, normalized, 1, size);
    });
  }

  void rotate(float* values, int tokens, int heads, int head_size,
              const Rotation& rotation) override {
    const int64_t width = int64_t{heads} * head_size;
    cpu::for_each_token(workers_, tokens, width, [&](int64_t token, int /*thread*/) {
      for (int64_t first = 0; first < width; first += head_size) {
        cpu::rotate_head(workers_.kernels().row, rotation, token, values + token * width + first);
      }
    });
  }

  void convolve(const ConvolutionStep& step) override { cpu::convolve(workers_, step); }

  void normalize_gated(const GatedNormStep& step) override { cpu::normalize_gated(workers_, step); }

  void gate(const GateStep& step) override {
    cpu::for_each_token(workers_, step.tokens, step.size, [&](int64_t token, int /*thread*/) {
      workers_.kernels().row.gate(step.gates.from(token).values, step.ups.from(token).values,
                                  step.size, step.activation);
    });
  }

  void add_and_scale(const ScaledSum& step) override {
    const RowKernels& kernels = workers_.kernels().row;
    cpu::for_each_token(workers_, step.tokens, step.size, [&](int64_t token, int /*thread*/) {
      float* values = step.values + token * step.size;
      if (step.addends != nullptr) {
        kernels.add_scaled(values, step.addends + token * step.size, 1, step.size);
      }
      kernels.scale(values, step.factor, step.size);
    });
  }

  void set_timer(OperationTimer* timer) override { workers_.set_timer(timer); }
  void end_of(Operation operation) override { workers_.end_of(operation); }

 private:
  cpu::Workers workers_;
  // Each NUMA node has its own, so that no huge page holds the rows of two. A page lands on the
  // node whose thread touches it first.
  std::vector<Arena> weights_;
  Arena activations_;
  std::deque<cpu::PackedMatrix> matrices_;
  std::deque<cpu::BlockCache> caches_;
  std::deque<cpu::CpuPlan> plans_;
  cpu::PreparedInputs inputs_{workers_};
  cpu::MatmulBatch batch_{workers_};
  cpu::FeedForwardRunner feed_forward_{workers_, inputs_, batch_};
  cpu::AttentionRunner attention_{workers_};
  cpu::QueryGates query_gates_{workers_};
  cpu::DeltaNetScheduler delta_net_{workers_};
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(const KernelSet& kernels, int threads,
                                        const std::vector<ThreadSite>& sites,
                                        ThreadPool::Simulator simulator) {
  return std::make_unique<CpuDevice>(kernels, threads, sites, std::move(simulator));
}

}  // namespace dyno
