#pragma once

#include "model/quant/codebook_formats.h"
#include "model/quant/k_formats.h"
#include "model/quant/small_block_formats.h"
#include "model/quant/ternary_formats.h"

// A format has a BlockLayout, `kLayout`, and the one unpacker that block_words.h describes.
namespace dyno {
namespace block {

template <class... Formats, class Visitor>
[[gnu::always_inline]] inline bool visit_among(TensorType type, Visitor& visitor) {
  return ((Formats::kLayout.type == type && (visitor(Formats{}), true)) || ...);
}

}  // namespace block

// Calls `visitor` with the format of a type that has a BlockLayout, or else returns false.
template <class Visitor>
[[gnu::always_inline]] inline bool visit_block_format(TensorType type, Visitor visitor) {
  using namespace block;
  return visit_among<Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS,
                     MXFP4, NVFP4, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S, TQ1_0,
                     TQ2_0, Q1_0, Q2_0, Affine<TensorType::kAffine4, 4>,
                     Affine<TensorType::kAffine8, 8>>(type, visitor);
}

}  // namespace dyno
