#pragma once

#include "compute/kernels/latent_attention.h"
#include "compute/kernels/rotated_attention.h"

namespace dyno {

// Completes the kernels of one cache type from those that an instruction set writes.
template <TensorType Type, const AttentionKernels& Paged, const StridedAttentionKernels& Strided>
class CacheKernels {
  template <const AttentionKernels& Plain, bool IsLatent>
  static constexpr AttentionKernels rotated_if_needed() {
    if constexpr (Type == TensorType::kQ4_0) return RotatedAttention<Plain, IsLatent>::kKernels;
    return Plain;
  }

  static constexpr AttentionKernels kOrdinary = rotated_if_needed<Paged, false>();
  static constexpr AttentionKernels kLatent =
      rotated_if_needed<LatentAttention<Strided, Type>::kKernels, true>();

 public:
  static constexpr AttentionKernels kKernels{kOrdinary.block_bytes, kOrdinary.store,
                                             kOrdinary.scratch_bytes, kOrdinary.attend, &kLatent};
};

}  // namespace dyno
