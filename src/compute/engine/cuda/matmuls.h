#pragma once

#include "compute/engine/cuda/gpu_matrix.h"
#include "compute/engine/cuda/plans.h"

namespace dyno::cuda {

// The inputs of a product, and who takes them.
struct MatmulInputs {
  RowArguments rows;  // Without their outputs.
  int slots = 0;
  Routing routing{};
  int groups = 0;  // Of the routing, if it has them.

  bool is_routed() const { return routing.experts != nullptr || routing.groups != nullptr; }
};

// Matrices on one input, by our vector kernel or by cuBLASLt.
class Matmuls {
 public:
  explicit Matmuls(Queue& queue) : queue_(queue) {}

  void run(const MatmulInputs& inputs, std::span<const Projection> projections,
           const GpuPlan& plan);

 private:
  void run_without_updates(const MatmulInputs& inputs, std::span<const Projection> projections,
                           const GpuPlan& plan);
  void add_update(const MatmulInputs& inputs, const Projection& projection);
  const void* prepare(const MatmulInputs& inputs, RowForm form, int padded_columns);
  void run_vector(const MatmulInputs& inputs, std::span<const Projection> alike,
                  const GpuPlan& plan);
  // False, with the outputs untouched, if cuBLASLt has no algorithm.
  bool run_blas(const MatmulInputs& inputs, const Projection& projection, int algorithm);

  Queue& queue_;
  std::map<RowForm, Scratch<uint8_t>> buffers_;
  std::map<RowForm, const void*> prepared_;  // Of the current inputs.
  Scratch<uint16_t> expanded_{queue_.memory()};
  Scratch<float> lora_hidden_{queue_.memory()};
};

}  // namespace dyno::cuda
