#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "model/arch/header_key.h"
#include "model/arch/hyperparameters.h"
#include "model/arch/model_spec.h"
#include "model/arch/tensor_list.h"

// A family is what we know of one GGUF architecture beyond what its headers say. To add one, write
// a file in families/ and name it in DYNO_FOR_EACH_FAMILY.
namespace dyno {

// Which layers have a sliding window. Headers seldom say so, because llama.cpp has it in its code.
struct WindowRule {
  // One layer in every `period` attends to the whole cache, so 1 means that no layer has a window.
  // It is 0 where we do not know.
  int period = 0;
  int default_window = 0;    // This applies when the header gives no size.
  bool starts_full = false;  // The full layer is the first of each period, and not the last.
};

// What is needed to write synthetic models of a family.
struct SyntheticRecipe {
  // The dimensions of published models. known_shapes() fills in their architecture.
  std::vector<ModelShape> shapes{};
  std::string_view default_mix = "Q4_K_M";
  // Returns the keys of a shape's header that are added to the usual ones, or replace them.
  HeaderKeys (*keys)(const ModelShape& shape) = nullptr;
  int min_layers = 1;  // A model that is cut shorter would lack a kind of layer.
};

struct Family {
  std::string_view architecture{};  // This is the value of general.architecture.
  SpecCoverage coverage = SpecCoverage::kDimensions;
  WindowRule windows{};
  // If this is not 0, only every such layer has attention, and the others are recurrent.
  int attention_interval = 0;
  AttentionStyle attention{};
  FfnStyle ffn{};
  NormStyle norms{};
  // Changes whatever else the family does in its own way, once all the layers have been read.
  void (*adjust)(const Hyperparameters& header, ModelSpec& spec) = nullptr;
  // Changes the tensors that follow from the spec, in a family with layers that it cannot express.
  void (*edit_tensors)(const ModelSpec& spec, TensorList& list) = nullptr;
  SyntheticRecipe synthetic{};
};

// Messages list architectures and shapes in this order.
#define DYNO_FOR_EACH_FAMILY(FAMILY) \
  FAMILY(llama)                      \
  FAMILY(qwen2)                      \
  FAMILY(qwen3)                      \
  FAMILY(qwen3moe)                   \
  FAMILY(qwen35)                     \
  FAMILY(qwen35moe)                  \
  FAMILY(gemma3)                     \
  FAMILY(gemma4)                     \
  FAMILY(gpt_oss)                    \
  FAMILY(olmoe)                      \
  FAMILY(granitemoe)                 \
  FAMILY(deepseek2)                  \
  FAMILY(deepseek4)                  \
  FAMILY(glm5_next)                  \
  FAMILY(qwen4exp)                   \
  FAMILY(nemotron_h_moe)

namespace families {

#define DYNO_DECLARE_FAMILY(name) Family name();
DYNO_FOR_EACH_FAMILY(DYNO_DECLARE_FAMILY)
#undef DYNO_DECLARE_FAMILY

// Returns the families of which we know only where their sliding windows are.
std::vector<Family> window_rules_only();

}  // namespace families

std::span<const Family> all_families();

// An unknown architecture gets a default Family, and so is read from its header alone.
const Family& family_of(std::string_view architecture);

}  // namespace dyno
