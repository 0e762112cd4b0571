#pragma once

#include <functional>
#include <span>
#include <string>

#include "compute/kernels/kernel_set.h"
#include "compute/ops/operands.h"
#include "compute/ops/operation_timer.h"
#include "dyno/plans.h"
#include "model/gguf/lora_adapter.h"

// All that the forward pass asks of a device. Operations are whole steps of a layer, so that a
// device is free to fuse what lies inside them. A float pointer is an address on the device, with
// a row for each token; only write() and read() touch host memory.
namespace dyno {

struct CacheShape {
  int kv_heads = 0;
  int head_size = 0;
  int positions = 0;  // Of all its sequences together.
  TensorType type = TensorType::kF16;
};

// One layer's keys and values.
struct Cache {
  CacheShape shape;
};

struct Output {
  float* values = nullptr;
  bool accumulate = false;
};

struct FeedForwardPlans {
  const DevicePlan* gate_and_up = nullptr;  // With experts, it serves all three matrices.
  const DevicePlan* down = nullptr;
};

// Of a search among plans.
enum class Breadth { kLikely, kExhaustive };

// A bias has a row for each expert.
struct Linear {
  const Matrix* matrix = nullptr;
  const float* bias = nullptr;
};

struct Projection {
  const Matrix* matrix = nullptr;
  const float* bias = nullptr;
  float* output = nullptr;
  bool accumulate = false;
};

// down(activation(gate(x)) * up(x)). With a router, each token goes to its `active_experts` best
// experts, weighted by a softmax over those.
struct FeedForward {
  Linear gate{};
  Linear up{};
  Linear down{};
  GateActivation activation = GateActivation::kSilu;
  Linear router{};
  int active_experts = 0;
};

// One sequence's tokens in a step.
struct SequenceRun {
  int tokens = 0;
  int first_position = 0;
  // On the host: the cache's page for each block of positions. Without them, block i is page i.
  const int* pages = nullptr;
};

// Normalizes and rotates each head of the queries and keys in place, adds keys and values to the
// cache, and attends causally. Without queries it only fills the cache.
struct AttentionStep {
  float* queries = nullptr;
  float* keys = nullptr;
  const float* values = nullptr;
  float* outputs = nullptr;
  std::span<const SequenceRun> sequences{};  // In the order of their rows.
  int heads = 0;
  Norm query_norm{};
  Norm key_norm{};
  Rotation rotation{};
  float scale = 1;
  int window = 0;  // As AttentionTask has these two.
  const float* sinks = nullptr;
};

// What a device hands out lives as long as the device does.
class Device {
 public:
  virtual ~Device() = default;

  virtual float* allocate(int64_t floats) = 0;
  virtual void write(std::span<const float> host, float* device) = 0;
  // Waits for all earlier operations.
  virtual void read(const float* device, std::span<float> host) = 0;
  // The same wait, for a device that works while its caller goes on.
  virtual void finish() {}
  // How long the operations that `work` asks for take. It may neither read nor write.
  virtual double seconds_of(const std::function<void()>& work) { return wall_seconds_of(work); }
  // Every product with the matrix includes the update, if there is one.
  virtual const Matrix* upload(const Tensor& tensor, const LowRankUpdate* update) = 0;
  virtual Cache* create_cache(const CacheShape& shape) = 0;

  // Null for a plan that the device does not have for such a request.
  virtual const DevicePlan* compile(const Request& request, const Plan& plan) = 0;

  virtual void project(const Input& input, std::span<const Projection> projections,
                       const DevicePlan* plan) = 0;
  virtual void attend(const AttentionStep& step, Cache& cache, const DevicePlan* plan) = 0;
  // The output may be the input's values.
  virtual void feed_forward(const Input& input, const FeedForward& weights, const Output& output,
                            const FeedForwardPlans& plans) = 0;

  // Parts of the steps above, on their own.
  virtual void normalize(const Input& input, int size, const Output& output) = 0;
  virtual void rotate(float* values, int tokens, int heads, int head_size,
                      const Rotation& rotation) = 0;

  // While it has a timer, the device charges it for the operations inside its steps. The caller
  // names the last of each step, which only it knows, with end_of().
  virtual void set_timer(OperationTimer* timer) = 0;
  virtual void end_of(Operation operation) = 0;
};

}  // namespace dyno
