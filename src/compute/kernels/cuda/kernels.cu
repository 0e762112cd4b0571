// Instantiates every kernel. The tests compile this same file for the CPU.
#ifdef __CUDACC__
#include "compute/kernels/cuda/intrinsics.h"
#endif

#include <iterator>

#include "compute/kernels/cuda/attention.h"
#include "compute/kernels/cuda/delta_net.h"
#include "compute/kernels/cuda/expand.h"
#include "compute/kernels/cuda/experts.h"
#include "compute/kernels/cuda/heads.h"
#include "compute/kernels/cuda/peaks.h"
#include "compute/kernels/cuda/rows.h"
#include "compute/kernels/cuda/tile_matmul.h"
#include "compute/kernels/cuda/vector_matmul.h"

namespace dyno::cuda {
namespace {

// The SMs of GeForce cards have the least shared memory, and CUDA keeps some for each block.
constexpr int kSmallestSmBytes = 100 * 1024;
constexpr int kReservedBytes = 1024;

template <class Body>
Kernel<typename Body::Arguments> kernel_of(int more_shared_bytes = 0) {
  static_assert(Body::kResidentBlocks * (Body::kSharedBytes + kReservedBytes) <= kSmallestSmBytes);
  return {reinterpret_cast<const void*>(&entry_point<Body>), Body::kThreads,
          Body::kSharedBytes + more_shared_bytes};
}

struct EncodingKernels {
  Kernel<MatmulArguments> one_token{};
  Kernel<MatmulArguments> several_tokens{};
  Kernel<MatmulArguments> narrow_tile{};
  Kernel<MatmulArguments> wide_tile{};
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
    if constexpr (kEncodings[Place].is_integer()) {
      kernels.narrow_tile = kernel_of<TileMatmul<kCodes, kScales, kNarrowTile>>();
      kernels.wide_tile = kernel_of<TileMatmul<kCodes, kScales, kWideTile>>();
    } else {
      kernels.several_tokens = kernel_of<VectorMatmul<kCodes, kScales, kVectorTokens>>();
    }
    if constexpr (kScales != Scales::kNone) {
      kernels.expand = kernel_of<ExpandRows<kCodes, kScales>>();
    }
  }
  return kernels;
}

template <CacheForm Form, int Size = 64>
Kernel<AttentionArguments> attention_of_form(int padded_size, bool is_narrow) {
  if constexpr (Size < kLargestHeadSize) {
    if (padded_size > Size) return attention_of_form<Form, 2 * Size>(padded_size, is_narrow);
  }
  return is_narrow ? kernel_of<Attend<Form, Size, true>>() : kernel_of<Attend<Form, Size, false>>();
}

}  // namespace

Kernel<RowArguments> row_kernel() {
  return kernel_of<PrepareRows>();
}

Kernel<MatmulArguments> vector_kernel(Encoding encoding, bool for_one_token) {
  const EncodingKernels kernels = kernels_of(encoding);
  return for_one_token ? kernels.one_token : kernels.several_tokens;
}

Kernel<MatmulArguments> tile_kernel(Encoding encoding, int tokens) {
  const EncodingKernels kernels = kernels_of(encoding);
  return tokens == kWideTile ? kernels.wide_tile : kernels.narrow_tile;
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

Kernel<AttentionArguments> attention_kernel(const CacheView& cache, bool is_narrow) {
  const int size = cache.padded_size;
  if (cache.code_bits < 16) return attention_of_form<CacheForm::kQuantized>(size, is_narrow);
  return cache.is_bfloat ? attention_of_form<CacheForm::kBfloat16>(size, is_narrow)
                         : attention_of_form<CacheForm::kFloat16>(size, is_narrow);
}

Kernel<AttentionArguments> merge_kernel() {
  return kernel_of<MergeParts>();
}

Kernel<DeltaArguments> convolution_kernel() {
  return kernel_of<Convolve>();
}

Kernel<DeltaArguments> delta_rule_kernel(int key_size) {
  if (delta_rule_lanes(key_size) == 8) return kernel_of<DeltaRule<8, 4>>();
  return kernel_of<DeltaRule<kLanes, kLargestDeltaKeySize / kLanes / 4>>();
}

Kernel<GatedNormArguments> gated_norm_kernel() {
  return kernel_of<NormalizeGated>();
}

Kernel<ProbeArguments> probe_kernel(ProbeLoop loop) {
  if (loop == ProbeLoop::kByteTiles) return kernel_of<Peak<ProbeLoop::kByteTiles>>();
  if (loop == ProbeLoop::kFill) return kernel_of<Peak<ProbeLoop::kFill>>();
  if (loop == ProbeLoop::kRead) return kernel_of<Peak<ProbeLoop::kRead>>();
  return loop == ProbeLoop::kFloats ? kernel_of<Peak<ProbeLoop::kFloats>>()
                                    : kernel_of<Peak<ProbeLoop::kHalves>>();
}

}  // namespace dyno::cuda
