#pragma once

#include <array>

#include "compute/engine/tokenizer/merge_list.h"
#include "compute/engine/tokenizer/vocabulary.h"
#include "compute/engine/tokenizer/word_splitter.h"

namespace dyno {

// Byte-level BPE, as in GPT-2, Llama 3 and Qwen.
class BytePairCodec final : public TextCodec {
 public:
  BytePairCodec(const Metadata& metadata, const Vocabulary& vocabulary);

  void encode(std::string_view text, std::vector<int>& tokens) const override;
  std::string decode(int token) const override;
  bool starts_with_begin_token(std::optional<bool> stated) const override {
    return stated.value_or(splitter_.follows_llama3());
  }

 private:
  void encode_word(std::string_view spelled, std::vector<int>& tokens) const;

  const Vocabulary& vocabulary_;
  WordSplitter splitter_;
  MergeList merges_;
  // The vocabulary spells every byte as a visible character.
  std::array<std::string, 256> spellings_;
  std::unordered_map<std::string_view, char> bytes_by_spelling_;
};

}  // namespace dyno
