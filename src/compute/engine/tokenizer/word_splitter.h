#pragma once

#include <memory>
#include <string_view>
#include <vector>

namespace dyno {

// The pre-tokenizer, which cuts text into the words within which BPE merges.
class WordSplitter {
 public:
  // `name` is the value of tokenizer.ggml.pre. Throws Unavailable for one that is not known.
  explicit WordSplitter(std::string_view name);

  std::vector<std::string_view> split(std::string_view text) const;

  // Llama 3's tokenizer takes a word that is a token as it stands, and starts with BOS.
  bool follows_llama3() const { return follows_llama3_; }

 private:
  class Pattern;
  // Each pattern cuts the words that the one before it produced.
  std::vector<std::shared_ptr<const Pattern>> patterns_;
  bool follows_llama3_ = false;
};

}  // namespace dyno
