#pragma once

#include "compute/engine/cuda/gpu_matrix.h"
#include "compute/engine/cuda/plans.h"

namespace dyno::cuda {

// The activations of a matmul, and their routing to experts.
struct MatmulInputs {
  RowArguments rows;  // Their `outputs` field is not set yet.
  int slots = 0;
  Routing routing{};
  int groups = 0;  // This is the number of slot groups, if the routing has groups.

  bool is_routed() const { return routing.experts != nullptr || routing.groups != nullptr; }
};

// Multiplies several matrices by the same activations, with our GEMV kernel or with cuBLASLt.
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
  // Returns false, and leaves the outputs untouched, if cuBLASLt has no algorithm.
  bool run_blas(const MatmulInputs& inputs, const Projection& projection, int algorithm);

  Queue& queue_;
  std::map<RowForm, Scratch<uint8_t>> buffers_;
  std::map<RowForm, const void*> prepared_;  // This caches the current activations in each form.
  Scratch<uint16_t> expanded_{queue_.memory()};
  Scratch<float> lora_hidden_{queue_.memory()};
};

}  // namespace dyno::cuda
