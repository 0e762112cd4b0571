#pragma once

#include <memory>

#include "compute/engine/tokenizer/vocabulary.h"

namespace dyno {

// The model must outlive its tokenizer.
class Tokenizer {
 public:
  // Throws Unavailable when the model has no vocabulary, or one of a kind that is not known.
  explicit Tokenizer(const Metadata& metadata);
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;

  // Starts with BOS if the model wants one. Special tokens, such as <|im_start|>, may be spelled
  // out in the text.
  std::vector<int> encode(std::string_view text) const;

  // Returns a token's bytes, which may be part of a character. Control tokens have none.
  std::string decode(int token) const;

  bool ends_generation(int token) const;

 private:
  Vocabulary vocabulary_;
  std::unique_ptr<TextCodec> codec_;
  std::vector<int> special_tokens_;  // These are sorted with the longest first.
  std::optional<int> begin_token_;
  std::vector<int> end_tokens_;
};

}  // namespace dyno
