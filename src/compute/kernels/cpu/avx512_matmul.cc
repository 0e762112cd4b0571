#include "compute/kernels/cpu/avx512.h"
#include "compute/kernels/cpu/bfloat_pairs.h"
#include "compute/kernels/cpu/peaks.h"
#include "compute/kernels/matmul_sets.h"

namespace dyno {
namespace {

struct Avx512Bfloats : Avx512 {
  DYNO_INLINE static Floats dot_bfloats(Floats sums, Floats weights, Words inputs) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
    return sums;
  }
};

}  // namespace

const MatrixKernels* find_avx512_matrix(TensorType weight_type, WeightLayout layout) {
  return simd::find_matrix<Avx512>(weight_type, layout);
}

constinit const BfloatKernels kAvx512BfloatKernels{simd::BfloatPairs<Avx512Bfloats>::kKernels,
                                                   simd::Peaks<Avx512Bfloats>::bfloat_peak};

}  // namespace dyno
