#pragma once

#include "compute/engine/tokenizer/merge_list.h"
#include "compute/engine/tokenizer/vocabulary.h"

namespace dyno {

// Gemma 4 spells its tokens as SentencePiece does, but joins them by a list of merges, a line at a
// time.
class Gemma4Codec final : public TextCodec {
 public:
  Gemma4Codec(const Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), merges_(metadata) {}

  void encode(std::string_view text, std::vector<int>& tokens) const override;
  std::string decode(int token) const override;
  // Early files say that the model wants no BOS, and it gives nonsense without one.
  bool starts_with_begin_token(std::optional<bool> /*stated*/) const override { return true; }

 private:
  const Vocabulary& vocabulary_;
  MergeList merges_;
};

}  // namespace dyno
