#version 450
// The probe's shaders, which runtimes/service/shader_probe.h specifies. The build compiles this once
// for each of FILL, READ, FLOATS, HALVES and INTEGERS.
#if defined(HALVES)
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define Lanes f16vec4
#elif defined(INTEGERS)
#extension GL_EXT_spirv_intrinsics : require
#define Lanes ivec4
// This is OpSDot on packed bytes, for which older compilers have no function.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int dot_bytes(int left, int right, spirv_literal int packing);
#else
#define Lanes vec4
#endif

const uint kThreads = 256;
const uint kThreadVectors = 64;

layout(local_size_x = kThreads) in;
layout(binding = 0) buffer Piece { uvec4 vectors[]; };
layout(binding = 1) buffer Proof { uint sum; };
layout(push_constant) uniform Arguments { uint rounds; uint factor; uint addend; };

shared uint group_sum;

#if defined(FILL) || defined(READ)
uint work() {
  // Neighbouring threads take neighbouring vectors, so that their loads are coalesced.
  const uint first = gl_WorkGroupID.x * kThreads * kThreadVectors + gl_LocalInvocationID.x;
  uvec4 sums = uvec4(0);
  for (uint step = 0; step < kThreadVectors; step += 4) {
    const uint index = first + step * kThreads;
#if defined(FILL)
    for (uint own = index; own < index + 4 * kThreads; own += kThreads) {
      vectors[own] = (4 * own + uvec4(0, 1, 2, 3)) * factor;
    }
#else
    sums += vectors[index] + vectors[index + kThreads] + vectors[index + 2 * kThreads] +
            vectors[index + 3 * kThreads];
#endif
  }
  return sums.x + sums.y + sums.z + sums.w;
}
#else
Lanes advance(Lanes values) {
#if defined(INTEGERS)
  const int bytes = int(factor);
  return Lanes(dot_bytes(values.x, bytes, 0), dot_bytes(values.y, bytes, 0),
               dot_bytes(values.z, bytes, 0), dot_bytes(values.w, bytes, 0)) + int(addend);
#else
  return fma(values, Lanes(factor), Lanes(addend));
#endif
}

Lanes advance_eight_times(Lanes values) {
  return advance(advance(advance(advance(advance(advance(advance(advance(values))))))));
}

uint work() {
  const uvec4 starts = gl_LocalInvocationID.x % 16 + uvec4(0, 1, 2, 3);
  Lanes first = Lanes(starts);
  Lanes second = Lanes(starts + 4);
  Lanes third = Lanes(starts + 8);
  Lanes fourth = Lanes(starts + 12);
  for (uint done = 0; done < rounds; done += 8) {
    first = advance_eight_times(first);
    second = advance_eight_times(second);
    third = advance_eight_times(third);
    fourth = advance_eight_times(fourth);
  }
  const uvec4 sums = uvec4(first) + uvec4(second) + uvec4(third) + uvec4(fourth);
  return sums.x + sums.y + sums.z + sums.w;
}
#endif

void main() {
  if (gl_LocalInvocationID.x == 0) group_sum = 1;
  barrier();
  atomicAdd(group_sum, work());
  barrier();
  if (gl_LocalInvocationID.x == 0) atomicAdd(sum, group_sum);
}
