#pragma once

#include "compute/engine/cuda/gpu_matrix.h"
#include "compute/engine/cuda/plans.h"
#include "compute/engine/cuda/prepared_rows.h"

namespace dyno::cuda {

// The activations of a matmul, and their routing to experts.
struct MatmulInputs {
  PreparedRows* rows = nullptr;
  int slots = 0;
  SlotRouting routing{};
  int groups = 0;  // This is the number of slot groups, if the routing has groups.

  bool is_routed() const { return routing.experts != nullptr; }
  bool is_grouped() const { return routing.groups != nullptr; }
  // Returns the inputs of a later matmul on the same routes, which has a row for each slot.
  MatmulInputs followed_by(PreparedRows& later) const {
    MatmulInputs inputs = *this;
    inputs.rows = &later;
    inputs.routing.slots_per_input = 1;
    return inputs;
  }
};

// Multiplies several matrices by the same activations, with our GEMV kernel, our tile kernel or
// cuBLASLt.
class Matmuls {
 public:
  explicit Matmuls(Queue& queue) : queue_(queue) {}

  void run(const MatmulInputs& inputs, std::span<const Projection> projections,
           const GpuPlan& plan);

  // Whether all the products are one launch of the one-token GEMV kernel. Only then may they be run
  // with a finish.
  bool can_finish(const MatmulInputs& inputs, std::span<const Projection> projections,
                  const GpuPlan& plan) const;
  void run_vector(const MatmulInputs& inputs, std::span<const Projection> alike,
                  const GpuPlan& plan, const MatmulFinish& finish = {});

 private:
  MatmulKernel kernel_for(const MatmulInputs& inputs, Encoding encoding, const GpuPlan& plan) const;
  void run_without_updates(const MatmulInputs& inputs, std::span<const Projection> projections,
                           const GpuPlan& plan);
  void add_update(const MatmulInputs& inputs, const Projection& projection);
  void run_tiles(const MatmulInputs& inputs, std::span<const Projection> alike,
                 const GpuPlan& plan);
  // Returns false, and leaves the outputs untouched, if cuBLASLt has no algorithm.
  bool run_blas(const MatmulInputs& inputs, const Projection& projection, int algorithm);

  Queue& queue_;
  Scratch<Floats> partials_{queue_.memory()};
  Scratch<uint16_t> expanded_{queue_.memory()};
  Scratch<float> unscaled_{queue_.memory()};
  Scratch<float> lora_hidden_{queue_.memory()};
  PreparedRows lora_rows_{queue_};
};

// Returns the most that the matmuls' own buffers take on this GPU.
int64_t matmul_workspace_bytes(const GpuFacts& gpu);

}  // namespace dyno::cuda
