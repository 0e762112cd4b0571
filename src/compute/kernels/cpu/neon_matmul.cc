#include "compute/kernels/cpu/matmul.h"
#include "compute/kernels/cpu/neon.h"
#include "compute/kernels/matmul_sets.h"

namespace dyno {

const MatrixKernels* find_neon_matrix(TensorType weight_type, WeightLayout layout) {
  return simd::find_matrix<Neon>(weight_type, layout);
}

}  // namespace dyno
