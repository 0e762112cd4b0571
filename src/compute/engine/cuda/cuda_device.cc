#include "compute/engine/cuda/cuda_device.h"

#include "base/units.h"
#include "compute/engine/cuda/attention.h"
#include "compute/engine/cuda/delta_net.h"
#include "compute/engine/cuda/feed_forward.h"
#include "compute/engine/cuda/row_steps.h"

namespace dyno::cuda {
namespace {

class CudaDevice final : public Device {
 public:
  CudaDevice(const GpuFacts& gpu, int threads) : queue_(gpu), uploader_(queue_, threads) {}

  float* allocate(int64_t floats) override { return queue_.memory().take<float>(floats); }

  void write(std::span<const float> host, float* device) override {
    queue_.write(host.data(), device, static_cast<int64_t>(host.size_bytes()));
  }

  void read(const float* device, std::span<float> host) override {
    queue_.read(device, host.data(), static_cast<int64_t>(host.size_bytes()));
  }

  void read_logits(const float* device, std::span<float> host, float cap) override {
    if (cap == 0) return read(device, host);
    RowArguments task = rows_of(device, static_cast<int>(host.size()));
    task.cap = cap;
    float* capped = capped_logits_.reserve(std::ssize(host));
    write_rows(queue_, 1, task, {capped});
    read(capped, host);
  }

  void finish() override { queue_.finish(); }

  double seconds_of(const std::function<void()>& work) override { return queue_.seconds_of(work); }

  const Matrix* upload(const Tensor& tensor, const LowRankUpdate* update,
                       WeightLayout /*layout*/) override {
    return matrices_.emplace_back(uploader_.upload(tensor, update)).get();
  }

  Cache* create_cache(const CacheShape& shape) override {
    return &caches_.emplace_back(queue_, shape);
  }

  const DevicePlan* compile(const Request& request, const Plan& plan) override {
    const std::optional<GpuPlan> own = read_plan(queue_.gpu(), request, plan);
    return own ? &plans_.emplace_back(*own) : nullptr;
  }

  void run_decode(const DecodePass& pass, const std::function<void()>& layers) override {
    const auto address = [](const void* pointer) { return reinterpret_cast<intptr_t>(pointer); };
    std::vector<int64_t> key{address(pass.rows), pass.tokens};
    for (const std::span<const SequenceRun> sequences : pass.attention) {
      key.insert(key.end(), {address(attention_.table_of(sequences)), length_bound(sequences)});
    }
    if (!pass.recurrent.empty()) {
      key.insert(key.end(),
                 {address(delta_net_.table_of(pass.recurrent)), address(pass.recurrent[0].state)});
    }
    queue_.add_decode_step(key, layers);
  }

  void project(const Input& input, std::span<const Projection> projections,
               const DevicePlan* plan) override {
    const RowArguments rows = rows_of(input.values, projections[0].matrix->columns, input.norm);
    if (queue_.revision() != inputs_revision_ || !inputs_.holds(rows, input.tokens)) {
      inputs_.reset(rows, input.tokens);
    }
    matmuls_.run({&inputs_, input.tokens}, projections, gpu_plan(plan));
  }

  void attend(const AttentionStep& step, Cache& cache, const DevicePlan* plan) override {
    attention_.run(step, static_cast<GpuCache&>(cache), gpu_plan(plan), inputs_);
    inputs_revision_ = queue_.revision();
  }

  void delta_net(const DeltaNetStep& step, const DevicePlan* /*plan*/) override {
    delta_net_.run(step, inputs_);
    inputs_revision_ = queue_.revision();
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

  void convolve(const ConvolutionStep& step) override { delta_net_.convolve(step); }

  void normalize_gated(const GatedNormStep& step) override { delta_net_.normalize_gated(step); }

  void gate(const GateStep& step) override {
    write_rows(queue_, step.tokens,
               {.values = step.ups.values,
                .stride = step.ups.stride,
                .columns = step.size,
                .gates = step.gates.values,
                .gate_stride = step.gates.stride,
                .activation = step.activation,
                .output_stride = step.gates.stride},
               {step.gates.values});
  }

  void add_and_scale(const ScaledSum& step) override {
    const bool adds = step.addends != nullptr;
    RowArguments task = rows_of(adds ? step.addends : step.values, step.size);
    task.factor = step.factor;
    write_rows(queue_, step.tokens, task, {step.values, adds});
  }

  void set_timer(OperationTimer* timer) override { queue_.set_timer(timer); }
  void end_of(Operation operation) override { queue_.end_of(operation); }

 private:
  Queue queue_;
  MatrixUploader uploader_;
  std::vector<std::unique_ptr<GpuMatrix>> matrices_;
  std::deque<GpuCache> caches_;
  std::deque<GpuPlan> plans_;
  Matmuls matmuls_{queue_};
  FeedForwardRunner feed_forward_{queue_, matmuls_};
  AttentionRunner attention_{queue_};
  DeltaNetRunner delta_net_{queue_};
  // Attention and the delta net leave their outputs here already quantized, for a projection that
  // follows at once.
  PreparedRows inputs_{queue_};
  int64_t inputs_revision_ = -1;
  Scratch<float> capped_logits_{queue_.memory()};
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
                       DYNO_CUDA_KERNEL_SET ", " + describe_software(gpu)},
          .candidates = [gpu](const Request& request,
                              Breadth breadth) { return candidate_plans(gpu, request, breadth); },
          .knows = [gpu](const Request& request,
                         const Plan& plan) { return read_plan(gpu, request, plan).has_value(); },
          .make_device = [gpu, threads] { return make_cuda_device(gpu, threads); },
          .allowances = allowances_of(gpu),
          .is_gpu = true};
}

}  // namespace dyno::cuda
