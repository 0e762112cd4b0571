// This layer adds the I8MM int8 matmul instruction to NEON, for Neoverse V1 and N2, Cortex-A710,
// Apple M2 and later processors.
#include "compute/kernels/cpu/matmul.h"
#include "compute/kernels/cpu/neon.h"
#include "compute/kernels/cpu/peaks.h"
#include "compute/kernels/matmul_sets.h"

namespace dyno {
namespace {

struct I8mm : Neon {
  // `smmla` multiplies eight columns of two rows by two tokens. `low` holds the sums of a panel's
  // first two rows, for one token and then for the other. `high` holds those of the other two rows.
  struct PairSums {
    Integers low;
    Integers high;
  };

  // The probe takes its peak with this, since `sdot` does half as much.
  DYNO_INLINE static Words widest_dot(Words sums, Words left, Words right) {
    return Words(vmmlaq_s32(Integers(sums), int8x16_t(left), int8x16_t(right)));
  }

  DYNO_INLINE static PairSums pair(Words first, Words second) {
    return {Integers(vzip1q_u64(uint64x2_t(first), uint64x2_t(second))),
            Integers(vzip2q_u64(uint64x2_t(first), uint64x2_t(second)))};
  }
  DYNO_INLINE static void unpair(PairSums sums, Words& first, Words& second) {
    const PairSums by_token = pair(Words(sums.low), Words(sums.high));
    first = Words(by_token.low);
    second = Words(by_token.high);
  }
  DYNO_INLINE static PairSums dot_pair(PairSums sums, Words step, Words next_step,
                                       const uint8_t* first_codes, const uint8_t* second_codes) {
    const auto codes = int8x16_t(vcombine_u8(vld1_u8(first_codes), vld1_u8(second_codes)));
    return {vmmlaq_s32(sums.low, codes, int8x16_t(vzip1q_u32(step, next_step))),
            vmmlaq_s32(sums.high, codes, int8x16_t(vzip2q_u32(step, next_step)))};
  }
};

}  // namespace

constinit const IntegerKernels kI8mmKernels{"i8mm", simd::find_quantized_matrix<I8mm>,
                                            simd::Peaks<I8mm>::kKernels.integer_peak};

}  // namespace dyno
