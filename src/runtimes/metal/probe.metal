// The probe's shaders, which runtimes/service/shader_probe.h specifies. Metal compiles them when the
// probe runs. Apple's GPUs have no dot product of bytes.
#include <metal_stdlib>

using namespace metal;

constant constexpr uint kThreads = 256;
constant constexpr uint kThreadVectors = 64;

struct Arguments {
  uint rounds;
  uint factor;
  uint addend;
};

static uint sum_lanes(uint4 lanes) {
  return lanes.x + lanes.y + lanes.z + lanes.w;
}

// Neighbouring threads take neighbouring vectors, so that their loads are coalesced.
static uint fill_words(device uint4* vectors, Arguments arguments, uint group, uint place) {
  for (uint turn = 0; turn < kThreadVectors; ++turn) {
    const uint index = (group * kThreadVectors + turn) * kThreads + place;
    vectors[index] = (4 * index + uint4(0, 1, 2, 3)) * arguments.factor;
  }
  return 0;
}

static uint read_words(device uint4* vectors, Arguments, uint group, uint place) {
  uint4 sums = 0;
  for (uint turn = 0; turn < kThreadVectors; ++turn) {
    sums += vectors[(group * kThreadVectors + turn) * kThreads + place];
  }
  return sum_lanes(sums);
}

template <class Lanes>
static uint run_chains(device uint4*, Arguments arguments, uint, uint place) {
  const Lanes factor = Lanes(uint4(arguments.factor));
  const Lanes addend = Lanes(uint4(arguments.addend));
  const uint4 starts = place % 16 + uint4(0, 1, 2, 3);
  Lanes first = Lanes(starts);
  Lanes second = Lanes(starts + 4);
  Lanes third = Lanes(starts + 8);
  Lanes fourth = Lanes(starts + 12);
  for (uint done = 0; done < arguments.rounds; done += 8) {
#pragma clang loop unroll(full)
    for (uint turn = 0; turn < 8; ++turn) {
      first = fma(first, factor, addend);
      second = fma(second, factor, addend);
      third = fma(third, factor, addend);
      fourth = fma(fourth, factor, addend);
    }
  }
  return sum_lanes(uint4(first) + uint4(second) + uint4(third) + uint4(fourth));
}

// A virtual machine's GPU may have no sum over a SIMD group, so this uses atomics.
static void add_to_sum(uint result, uint place, threadgroup atomic_uint* group_sum,
                       device atomic_uint* sum) {
  if (place == 0) atomic_store_explicit(group_sum, 1u, memory_order_relaxed);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  atomic_fetch_add_explicit(group_sum, result, memory_order_relaxed);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (place != 0) return;
  atomic_fetch_add_explicit(sum, atomic_load_explicit(group_sum, memory_order_relaxed),
                            memory_order_relaxed);
}

#define PROBE_KERNEL(name, work)                                                                \
  kernel void name(device uint4* vectors [[buffer(0)]], device atomic_uint* sum [[buffer(1)]],  \
                   constant Arguments& arguments [[buffer(2)]],                                 \
                   uint group [[threadgroup_position_in_grid]],                                 \
                   uint place [[thread_position_in_threadgroup]]) {                             \
    threadgroup atomic_uint group_sum;                                                          \
    add_to_sum(work(vectors, arguments, group, place), place, &group_sum, sum);                 \
  }

PROBE_KERNEL(probe_fill, fill_words)
PROBE_KERNEL(probe_read, read_words)
PROBE_KERNEL(probe_floats, run_chains<float4>)
PROBE_KERNEL(probe_halves, run_chains<half4>)
