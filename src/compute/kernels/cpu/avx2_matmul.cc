#include "compute/kernels/cpu/avx2.h"
#include "compute/kernels/cpu/matmul.h"
#include "compute/kernels/matmul_sets.h"

namespace dyno {

const MatrixKernels* find_avx2_matrix(TensorType weight_type, WeightLayout layout) {
  return simd::find_matrix<Avx2>(weight_type, layout);
}

}  // namespace dyno
