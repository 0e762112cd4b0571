#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/arch/model_shape.h"
#include "model/arch/tensor_list.h"
#include "model/quant/tensor_type.h"

namespace dyno {

// An exception to a mix's usual type.
struct MixRule {
  enum class Part {
    kEmbedding,  // A tied embedding counts as the head.
    kQueryAndKey,
    kValue,
    kAttentionOutput,
    kGateAndUp,
    kDown,
    kExpertGateAndUp,  // A rule for kGateAndUp covers these too.
    kExpertDown,       // A rule for kDown covers these too.
    kBesideExperts,    // This is every matrix but the routed experts, in a model that has them.
    kOther,
  };
  enum class When {
    kAlways,
    kFirstEighth,
    kMiddleLayers,  // These are all but the first and the last eighth.
    kSensitiveLayers,
    kOddLayers,
    kGroupedQueries,  // Four or more query heads share a KV head.
  };

  Part part;
  TensorType type;
  When when = When::kAlways;
};

// A name such as Q4_K_M stands for a mix of types, with more bits where they matter most. These
// follow llama-quantize's choices, so that a synthetic file reads as many bytes per token as a real
// one.
struct QuantizationMix {
  std::string name;
  int file_type;  // This is the value of general.file_type.
  TensorType usual;
  TensorType head;
  std::vector<MixRule> rules{};  // The first rule that covers a matrix gives its type.
};

// Accepts any letter case. PURE-TYPE, as in PURE-IQ2_S, has that type in every matrix. Throws
// UsageError, which lists the names.
const QuantizationMix& find_mix(std::string_view name);

// Returns the type that the mix gives to one matrix.
TensorType choose_type(const QuantizationMix& mix, const ModelShape& shape,
                       const TensorSpec& matrix);

}  // namespace dyno
