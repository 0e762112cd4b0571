#pragma once

// This is everything that the kernels use from CUDA. The tests have a second version of this file,
// which runs the same kernels on the CPU.
#include "compute/kernels/cuda/words.h"

#define DYNO_DEVICE __device__ __forceinline__
#define DYNO_PRAGMA(text) _Pragma(#text)
#define DYNO_UNROLL DYNO_PRAGMA(unroll)
#define DYNO_UNROLL_BY(count) DYNO_PRAGMA(unroll count)

namespace dyno::cuda {

// The bound on blocks sets how many registers a thread may have.
template <class Body>
__global__ void __launch_bounds__(Body::kThreads, Body::kResidentBlocks)
    entry_point(const __grid_constant__ typename Body::Arguments arguments) {
  Body::run(arguments);
}

DYNO_DEVICE int thread_index() {
  return static_cast<int>(threadIdx.x);
}

DYNO_DEVICE Index block_index() {
  return {static_cast<int>(blockIdx.x), static_cast<int>(blockIdx.y), static_cast<int>(blockIdx.z)};
}

DYNO_DEVICE Index grid_size() {
  return {static_cast<int>(gridDim.x), static_cast<int>(gridDim.y), static_cast<int>(gridDim.z)};
}

DYNO_DEVICE void* shared_memory() {
  extern __shared__ Words shared_words[];
  return shared_words;
}

DYNO_DEVICE void sync_block() {
  __syncthreads();
}

// This is a barrier too.
DYNO_DEVICE bool any_in_block(bool holds) {
  return __syncthreads_or(holds) != 0;
}

DYNO_DEVICE void sync_warp() {
  __syncwarp();
}

// The whole GPU sees this thread's earlier accesses before its later ones.
DYNO_DEVICE void order_memory() {
  __threadfence();
}

template <class Value>
DYNO_DEVICE Value shuffle_xor(Value value, int lane_bits) {
  return __shfl_xor_sync(0xffffffffU, value, lane_bits);
}

// From compute capability 9.0 on, a kernel may start once every block of the previous one has
// allowed it (programmatic dependent launch). Until it has waited, it may touch only weights and
// tables.
DYNO_DEVICE void allow_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DYNO_DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Prefetches into L2. A whole warp must call it, and the address and size must be multiples of 16.
DYNO_DEVICE void prefetch(const void* address, int bytes) {
  const size_t global = __cvta_generic_to_global(address);
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x % 32 == 0) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
  }
#else
#pragma unroll 1
  for (int offset = threadIdx.x % 32 * 32; offset < bytes; offset += 32 * 32) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(global + offset));
  }
#endif
}

template <Reuse OwnReuse, int Count>
DYNO_DEVICE Packet<uint32_t, Count> load_weights(const Packet<uint32_t, Count>* address) {
  uint4 words{};
  if constexpr (OwnReuse == Reuse::kNone && Count == 4) {
    words = __ldcs(reinterpret_cast<const uint4*>(address));
  } else if constexpr (OwnReuse == Reuse::kNone) {
    const uint2 pair = __ldcs(reinterpret_cast<const uint2*>(address));
    words = {pair.x, pair.y, 0, 0};
  } else if constexpr (Count == 4) {
    asm volatile("ld.global.cg.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "l"(__cvta_generic_to_global(address)));
  } else {
    asm volatile("ld.global.cg.L2::256B.v2.u32 {%0, %1}, [%2];"
                 : "=r"(words.x), "=r"(words.y)
                 : "l"(__cvta_generic_to_global(address)));
  }
  if constexpr (Count == 4) {
    return {{words.x, words.y, words.z, words.w}};
  } else {
    return {{words.x, words.y}};
  }
}

// These load what another block of the same kernel wrote, and so go past L1.
DYNO_DEVICE float load_fresh(const float* address) {
  return __ldcg(address);
}

DYNO_DEVICE Floats load_fresh(const Floats* address) {
  const float4 four = __ldcg(reinterpret_cast<const float4*>(address));
  return {{four.x, four.y, four.z, four.w}};
}

// To save registers, the compiler would sink each load to its use, where the latencies add up. This
// prevents that.
DYNO_DEVICE void keep_loads_above() {
  __syncwarp(__activemask());
}

template <class Value>
DYNO_DEVICE Value atomic_add(Value* address, Value value) {
  return atomicAdd(address, value);
}

// Starts an asynchronous copy of 16 bytes, which is complete after wait_for_copies().
DYNO_DEVICE void start_copy(void* shared, const void* global) {
  const auto target = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target),
               "l"(__cvta_generic_to_global(global))
               : "memory");
}

DYNO_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// Adds the dot product of four signed bytes to `sum`.
DYNO_DEVICE int add_dot(uint32_t left, uint32_t right, int sum) {
  return __dp4a(static_cast<int>(left), static_cast<int>(right), sum);
}

// Each of the four lowest nibbles of `choices` picks one of eight bytes.
DYNO_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t choices) {
  return __byte_perm(low, high, choices);
}

DYNO_DEVICE float float_of_bits(uint32_t bits) {
  return __uint_as_float(bits);
}

DYNO_DEVICE uint32_t bits_of_float(float value) {
  return __float_as_uint(value);
}

// Converts the F16 value in the low 16 bits.
DYNO_DEVICE float float_of_half(uint32_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(bits)));
  return value;
}

DYNO_DEVICE uint32_t round_pair(float low, float high, bool to_bfloat) {
  uint32_t pair;
  if (to_bfloat) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

DYNO_DEVICE uint32_t multiply_add_halves(uint32_t left, uint32_t right, uint32_t sums) {
  asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(sums) : "r"(left), "r"(right));
  return sums;
}

DYNO_DEVICE float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// Loads four 8 x 8 matrices of 16-bit values. Lane 8m + r gives the address of row r of matrix m.
// Lane 4r + c receives columns 2c and 2c + 1 of row r of each matrix, or of its transpose.
template <bool Transposed>
DYNO_DEVICE Words load_matrices(const void* shared_row) {
  const auto row = static_cast<uint32_t>(__cvta_generic_to_shared(shared_row));
  Words words;
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3])
                 : "r"(row)
                 : "memory");
  }
  return words;
}

#define DYNO_MULTIPLY_TILES(type)                                                     \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
               : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]),  \
                 "r"(right_first), "r"(right_second))

// 16 x 8 sums += 16 x 16 times 16 x 8, on the tensor cores, in the fragments of PTX's mma.m16n8k16.
template <bool IsBfloat>
DYNO_DEVICE void multiply_tiles(const Words& left, uint32_t right_first, uint32_t right_second,
                                float (&sums)[4]) {
  if constexpr (IsBfloat) {
    DYNO_MULTIPLY_TILES("bf16");
  } else {
    DYNO_MULTIPLY_TILES("f16");
  }
}

// 16 x 8 sums += 16 x 32 times 32 x 8 signed bytes, in the fragments of PTX's mma.m16n8k32.
DYNO_DEVICE void multiply_bytes(const Words& left, uint32_t right_first, uint32_t right_second,
                                int (&sums)[4]) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]), "r"(right_first),
        "r"(right_second));
}

// The same over 16 bytes, in the fragments of mma.m16n8k16.
DYNO_DEVICE void multiply_bytes(uint32_t upper_left, uint32_t lower_left, uint32_t right,
                                int (&sums)[4]) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(upper_left), "r"(lower_left), "r"(right));
}

}  // namespace dyno::cuda
