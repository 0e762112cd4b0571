#pragma once

#include <functional>
#include <span>
#include <string>

#include "compute/kernels/kernel_set.h"
#include "compute/ops/delta_net_step.h"
#include "compute/ops/operands.h"
#include "compute/ops/operation_timer.h"
#include "compute/ops/routing.h"
#include "dyno/plans.h"
#include "model/gguf/lora_adapter.h"
#include "model/quant/weight_layout.h"

// This is everything that the forward pass asks of a device. Operations are whole steps of a layer,
// so a device is free to fuse what lies inside them. A float pointer is a device address of
// activations, with one row for each token. Only write() and read() touch host memory.
namespace dyno {

struct CacheShape {
  int kv_heads = 0;
  int head_size = 0;
  int positions = 0;  // This is the total over all sequences.
  TensorType type = TensorType::kF16;
  // If this is not 0, the cache is for latent attention (MLA). It holds only keys, and a value is
  // the first `latent_size` numbers of its key.
  int latent_size = 0;

  int value_size() const { return latent_size == 0 ? head_size : latent_size; }
};

// One layer's KV cache.
struct Cache {
  CacheShape shape;
};

struct Output {
  float* values = nullptr;
  bool accumulate = false;
};

struct FeedForwardPlans {
  // With experts, this plan also covers the down projection and any shared expert.
  const DevicePlan* gate_and_up = nullptr;
  const DevicePlan* down = nullptr;
};

// How many candidate plans the tuner tries.
enum class Breadth { kLikely, kExhaustive };

// A linear layer. With experts, the bias has one row for each expert.
struct Linear {
  const Matrix* matrix = nullptr;
  const float* bias = nullptr;
  // If this is set, the product is multiplied by its expert's entry before the bias and any LoRA
  // update are added.
  const float* scales = nullptr;
};

struct Projection {
  const Matrix* matrix = nullptr;
  const float* bias = nullptr;
  float* output = nullptr;
  bool accumulate = false;
  const float* scales = nullptr;  // This means the same as in Linear.
};

// An expert that every token goes through, beside those that the router chooses for it.
struct SharedExpert {
  Linear gate{};
  Linear up{};
  Linear down{};
  // If this matrix of one row is set, the expert's weight is sigmoid(router(x)). Otherwise it is 1.
  Linear router{};
};

// Computes down(activation(gate(x)) * up(x)). With a router, each token goes to its top
// `active_experts` experts, whose outputs are weighted as `routing` says.
struct FeedForward {
  Linear gate{};
  Linear up{};
  Linear down{};
  GateActivation activation = GateActivation::kSilu;
  Linear router{};
  int active_experts = 0;
  Routing routing{};
  Norm router_norm{};  // If this has weights, the routers apply it in place of the input's norm.
  SharedExpert shared{};
};

// Throws Unavailable, by name, for anything beyond routed experts under a softmax. A device that
// has only those calls it.
void require_plain_experts(const FeedForward& weights);

// gates = activation(gates) * ups, on `size` values of each token.
struct GateStep {
  TokenRows<float> gates{};
  TokenRows<const float> ups{};
  int tokens = 0;
  int size = 0;
  GateActivation activation = GateActivation::kSilu;
};

// values = factor * (values + addends), on rows of `size` values. The addends may be null.
struct ScaledSum {
  float* values = nullptr;
  const float* addends = nullptr;
  int tokens = 0;
  int size = 0;
  float factor = 1;
};

// The tokens that one sequence contributes to a step.
struct SequenceRun {
  int tokens = 0;
  int first_position = 0;
  // The page table, in host memory, gives the KV cache page of each block of positions. If it is
  // null, block i is page i.
  const int* pages = nullptr;
};

// An attention step applies the norms and RoPE to the queries and keys, which it may overwrite,
// appends the keys and values to the KV cache, and runs causal attention. Without queries it only
// fills the cache. Without keys it stores nothing, and attends to what earlier steps stored.
struct AttentionStep {
  float* queries = nullptr;
  float* keys = nullptr;
  const float* values = nullptr;
  float* outputs = nullptr;
  std::span<const SequenceRun> sequences{};  // Sequences are listed in the order of their rows.
  int heads = 0;
  Norm query_norm{};
  Norm key_norm{};
  Rotation rotation{};
  float scale = 1;
  int window = 0;  // `window` and `sinks` mean the same as in AttentionTask.
  const float* sinks = nullptr;
  // If this is set, each query head is followed by a gate of the same size, and the head's output
  // is multiplied by the gate's sigmoid.
  bool has_query_gates = false;
};

// All that the layers of a decode step depend on, beside their weights and the contents of memory.
struct DecodePass {
  const float* rows = nullptr;  // This is the residual stream, which tells one model from another.
  int tokens = 0;
  // The layers' steps have these sequences, and each delta net its own offset into the states.
  std::vector<std::span<const SequenceRun>> attention{};
  std::span<const RecurrentRun> recurrent{};
};

// Memory, matrices, caches and plans that a device returns live as long as the device does. By
// default, the steps that are not pure virtual throw Unavailable with their name.
class Device {
 public:
  virtual ~Device() = default;

  virtual float* allocate(int64_t floats) = 0;
  virtual void write(std::span<const float> host, float* device) = 0;
  // Waits for all earlier operations, and then copies to the host.
  virtual void read(const float* device, std::span<float> host) = 0;
  // Reads in the same way. Unless `cap` is 0, each logit becomes cap * tanh(logit / cap).
  virtual void read_logits(const float* device, std::span<float> host, float cap);
  // Waits for all earlier operations. Only an asynchronous device needs to override it.
  virtual void finish() {}
  // Times the operations that `work` issues. `work` must not call read() or write().
  virtual double seconds_of(const std::function<void()>& work) { return wall_seconds_of(work); }
  // If a LoRA update is given, every matmul with the returned matrix applies it. Only the CPU has
  // a choice of layouts. In place, the tensor's data must outlive the device.
  virtual const Matrix* upload(const Tensor& tensor, const LowRankUpdate* update,
                               WeightLayout layout = WeightLayout::kRepacked) = 0;
  virtual Cache* create_cache(const CacheShape& shape) = 0;

  // Returns null if the device has no such plan for this request.
  virtual const DevicePlan* compile(const Request& request, const Plan& plan) = 0;

  // Runs `layers`, or else repeats the operations that it issued for a like pass. It must not call
  // read() or write().
  virtual void run_decode(const DecodePass& /*pass*/, const std::function<void()>& layers) {
    layers();
  }

  virtual void project(const Input& input, std::span<const Projection> projections,
                       const DevicePlan* plan) = 0;
  virtual void attend(const AttentionStep& step, Cache& cache, const DevicePlan* plan) = 0;
  virtual void delta_net(const DeltaNetStep& step, const DevicePlan* plan);
  // The output may alias the input.
  virtual void feed_forward(const Input& input, const FeedForward& weights, const Output& output,
                            const FeedForwardPlans& plans) = 0;

  // These run one small operation alone, outside the steps above.
  virtual void normalize(const Input& input, int size, const Output& output) = 0;
  virtual void rotate(float* values, int tokens, int heads, int head_size,
                      const Rotation& rotation) = 0;
  virtual void convolve(const ConvolutionStep& step);
  virtual void normalize_gated(const GatedNormStep& step);
  virtual void gate(const GateStep& step);
  virtual void add_and_scale(const ScaledSum& step);

  // While a timer is set, the device charges it for the operations inside each step. Only the
  // caller knows which operation a step ends with, and reports that through end_of().
  virtual void set_timer(OperationTimer* timer) = 0;
  virtual void end_of(Operation operation) = 0;
};

}  // namespace dyno
