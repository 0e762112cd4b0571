// Instantiates every kernel. The tests compile this same file for the CPU.
#ifdef __CUDACC__
#include "compute/kernels/cuda/intrinsics.h"
#endif

#include <iterator>

#include "compute/kernels/cuda/attention.h"
#include "compute/kernels/cuda/experts.h"
#include "compute/kernels/cuda/matmuls.h"
#include "compute/kernels/cuda/peaks.h"
#include "compute/kernels/cuda/rows.h"

namespace dyno::cuda {
namespace {

template <class Body>
Kernel<typename Body::Arguments> kernel_of(int more_shared_bytes = 0) {
  return {reinterpret_cast<const void*>(&entry_point<Body>), Body::kThreads,
          Body::kSharedBytes + more_shared_bytes, Body::kResidentBlocks};
}

struct EncodingKernels {
  Kernel<MatmulArguments> one_token{};
  Kernel<MatmulArguments> several_tokens{};
  Kernel<ExpandArguments> expand{};
};

template <size_t Place = 0>
EncodingKernels kernels_of(Encoding encoding) {
  EncodingKernels kernels;
  if constexpr (Place < std::size(kEncodings)) {
    if (encoding != kEncodings[Place]) return kernels_of<Place + 1>(encoding);
    constexpr Codes kCodes = kEncodings[Place].codes;
    constexpr Scales kScales = kEncodings[Place].scales;
    kernels.one_token = kernel_of<VectorMatmul<kCodes, kScales, 1>>();
    kernels.several_tokens = kernel_of<VectorMatmul<kCodes, kScales, kVectorTokens>>();
    if constexpr (kScales != Scales::kNone) {
      kernels.expand = kernel_of<ExpandRows<kCodes, kScales>>();
    }
  }
  return kernels;
}

template <int Size>
Kernel<AttentionArguments> attention_of_size(bool is_bfloat, bool is_decode) {
  if (is_decode) {
    return is_bfloat ? kernel_of<Attend<true, Size, true>>()
                     : kernel_of<Attend<false, Size, true>>();
  }
  return is_bfloat ? kernel_of<Attend<true, Size, false>>()
                   : kernel_of<Attend<false, Size, false>>();
}

}  // namespace

Kernel<RowArguments> row_kernel() {
  return kernel_of<PrepareRows>();
}

Kernel<MatmulArguments> vector_kernel(Encoding encoding, bool for_one_token) {
  const EncodingKernels kernels = kernels_of(encoding);
  return for_one_token ? kernels.one_token : kernels.several_tokens;
}

Kernel<ExpandArguments> expand_kernel(Encoding encoding) {
  return kernels_of(encoding).expand;
}

Kernel<RouteArguments> route_kernel() {
  return kernel_of<RouteTokens>();
}

Kernel<GroupArguments> group_kernel(int experts) {
  return kernel_of<GroupSlots>(2 * experts * static_cast<int>(sizeof(int)));
}

Kernel<MixArguments> mix_kernel() {
  return kernel_of<MixSlots>();
}

Kernel<HeadArguments> head_kernel() {
  return kernel_of<RotateAndStore>();
}

Kernel<AttentionArguments> attention_kernel(const CacheView& cache, bool is_decode) {
  if (cache.padded_size == 64) return attention_of_size<64>(cache.is_bfloat, is_decode);
  if (cache.padded_size == 128) return attention_of_size<128>(cache.is_bfloat, is_decode);
  return attention_of_size<kLargestHeadSize>(cache.is_bfloat, is_decode);
}

Kernel<AttentionArguments> merge_kernel() {
  return kernel_of<MergeParts>();
}

Kernel<ProbeArguments> probe_kernel(ProbeLoop loop) {
  if (loop == ProbeLoop::kFill) return kernel_of<Peak<ProbeLoop::kFill>>();
  if (loop == ProbeLoop::kRead) return kernel_of<Peak<ProbeLoop::kRead>>();
  return loop == ProbeLoop::kFloats ? kernel_of<Peak<ProbeLoop::kFloats>>()
                                    : kernel_of<Peak<ProbeLoop::kHalves>>();
}

}  // namespace dyno::cuda
