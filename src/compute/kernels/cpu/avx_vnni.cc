// This layer adds AVX-VNNI's int8 dot product to AVX2, for Alder Lake, Sierra Forest and later
// processors.
#include "compute/kernels/cpu/avx2.h"
#include "compute/kernels/cpu/matmul.h"
#include "compute/kernels/cpu/peaks.h"
#include "compute/kernels/matmul_sets.h"

namespace dyno {
namespace {

struct AvxVnni : Avx2 {
  static constexpr int kWideOffset = 128;
  static constexpr bool kSumsIn16Bits = false;

  // Without the {vex} prefix, the assembler emits the AVX-512 encoding, which these processors
  // lack.
  template <bool Wide>
  DYNO_INLINE static Words dot(Words sums, Words weights, Words codes) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(weights), "x"(codes));
    return sums;
  }
  DYNO_INLINE static uint32_t dot_start(int first_pairs, int second_pairs) {
    return static_cast<uint32_t>(first_pairs + second_pairs);
  }
  template <bool Wide>
  DYNO_INLINE static Integers dot_result(Words sums) {
    return Integers(sums);
  }
};

}  // namespace

constinit const IntegerKernels kAvxVnniKernels{"avxvnni", simd::find_quantized_matrix<AvxVnni>,
                                               simd::Peaks<AvxVnni>::kKernels.integer_peak};

}  // namespace dyno
