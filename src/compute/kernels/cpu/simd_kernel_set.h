#pragma once

#include "compute/kernels/cpu/attention.h"
#include "compute/kernels/cpu/indexer.h"
#include "compute/kernels/cpu/low_rank.h"
#include "compute/kernels/cpu/peaks.h"
#include "compute/kernels/cpu/recurrent.h"
#include "compute/kernels/cpu/rows.h"
#include "compute/kernels/cpu/strided_attention.h"
#include "compute/kernels/kernel_set.h"
#include "compute/kernels/matmul_sets.h"

namespace dyno::simd {

// Instantiates every kernel but the matmuls for one instruction set. `Isa` provides:
//
//   Floats, Integers, Words, Shorts   vectors of kLanes float, int32_t, uint32_t and uint16_t
//   dot<Wide>(sums, weights, codes)   adds the products of each lane's four byte pairs to `sums`.
//                                     Codes are signed. Weights are 0 to 127 or, if Wide, any
//                                     signed byte plus kWideOffset.
//   dot_start, dot_result<Wide>       convert to and from the accumulator's own format
//   look_up(table, indices)           maps every byte through a table of 16 bytes
//   shuffle_bytes, smaller_bytes      work on bytes, the first within each segment of 16
//   load_segments(first, stride)      loads each segment from an address of its own
//   transpose_segments(rows)          transposes four vectors' segments as 4 x 4 words
//   load_*, store_*                   convert kLanes 8- or 16-bit values to and from a vector
//   sum_lanes, largest_lane, any_above
//   pin(vector)                       keeps a value in a register and opaque to the compiler
//
// and the tile sizes that suit its registers. A layer that multiplies two tokens at once adds
// PairSums, pair, dot_pair and unpair, as i8mm.cc does. A layer with kSumsIn16Bits adds dot_shorts,
// dot_extended and two_bytes. A layer may also add dot_four_steps and gather_halves, as neon.h
// does.
template <class Isa>
constexpr KernelSet make_kernel_set(const char* name, MatrixFinder* matrix) {
  return {name,
          matrix,
          find_attention<Isa>,
          StridedAttention<Isa>::kKernels,
          Indexer<Isa>::kKernels,
          Recurrent<Isa>::kKernels,
          Rows<Isa>::kKernels,
          LowRank<Isa>::kKernels,
          Peaks<Isa>::kKernels};
}

}  // namespace dyno::simd
