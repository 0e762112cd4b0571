#pragma once

#include <cublasLt.h>

#include <array>
#include <map>

#include "base/units.h"
#include "compute/engine/cuda/memory.h"
#include "compute/kernels/cuda/kernels.h"

namespace dyno::cuda {

// Describes outputs[token][row] (+)= weights[row] . inputs[token], accumulated and written in F32.
struct BlasMatmul {
  RowForm form = RowForm::kFloat32;  // The weights and the activations both have this type.
  const void* weights = nullptr;
  const void* inputs = nullptr;
  float* outputs = nullptr;
  int rows = 0;
  int columns = 0;  // This is also the row stride of the weights and of the activations.
  int tokens = 0;
  int output_stride = 0;
  bool accumulate = false;
  // This indexes cuBLASLt's suggested algorithms. An index past their end selects the first.
  int algorithm = 0;

  bool operator==(const BlasMatmul&) const = default;
};

class Blas {
 public:
  static constexpr int kMaxAlgorithms = 8;
  // NVIDIA recommends this workspace size for Hopper, which needs the most. The workspace must be
  // aligned to 256 bytes.
  static constexpr uint64_t kWorkspaceBytes = 32 * kMebibyte;

  explicit Blas(Memory& memory);

  // Returns false if cuBLASLt has no algorithm for this matmul.
  bool can_run(const BlasMatmul& matmul) { return !set_up(matmul).algorithms.empty(); }
  void run(const BlasMatmul& matmul, cudaStream_t stream);

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  struct Setup {
    Layout weights;
    Layout inputs;
    Layout outputs;
    std::vector<cublasLtMatmulAlgo_t> algorithms{};
  };

  static Layout make_layout(RowForm form, int rows, int columns, int leading);
  const Setup& set_up(const BlasMatmul& matmul);
  void find_algorithms(uint32_t input_alignment, uint32_t output_alignment, Setup& setup) const;

  void* workspace_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  std::map<std::array<int64_t, 7>, Setup> setups_;
};

}  // namespace dyno::cuda
