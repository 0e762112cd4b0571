#pragma once

#include <array>
#include <string_view>

namespace dyno {

// The ways in which a server can draft tokens for speculative decoding.
enum class Speculation {
  kNgramSimple,  // It continues the latest match in the conversation.
  kNgramMod,     // It looks matches up in a table that all conversations share.
  kMtp,          // The model's own layers for multi-token prediction draft.
  kDraft,        // A smaller model with the same vocabulary drafts.
  kEagle3,
  kDflash,
  kDspark,
};

// These are the values of the setting `speculation`, in the order of the enum.
inline constexpr std::array<std::string_view, 7> kSpeculationNames{
    "ngram-simple", "ngram-mod", "mtp", "draft", "eagle3", "dflash", "dspark"};

inline std::string_view name_of(Speculation kind) {
  return kSpeculationNames.at(static_cast<size_t>(kind));
}

}  // namespace dyno
