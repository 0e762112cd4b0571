#pragma once

#include "compute/engine/tokenizer/vocabulary.h"

namespace dyno {

// SentencePiece's BPE with byte fallback, as in Llama 2 and Mistral.
class SentencePieceCodec final : public TextCodec {
 public:
  SentencePieceCodec(const Metadata& metadata, const Vocabulary& vocabulary);

  void encode(std::string_view text, std::vector<int>& tokens) const override;
  std::string decode(int token) const override;
  bool starts_with_begin_token(std::optional<bool> stated) const override {
    return stated.value_or(true);
  }

 private:
  const Vocabulary& vocabulary_;
  std::vector<double> scores_;
  bool adds_space_;
};

}  // namespace dyno
