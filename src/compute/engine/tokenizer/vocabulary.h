#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/gguf/gguf_metadata.h"
#include "model/gguf/token_type.h"

namespace dyno {

// A model's tokens. It points into the model, which must outlive it.
struct Vocabulary {
  explicit Vocabulary(const Metadata& metadata);

  std::optional<int> find(std::string_view text) const {
    const auto found = ids.find(text);
    return found == ids.end() ? std::nullopt : std::optional(found->second);
  }

  std::vector<std::string_view> texts;
  std::vector<TokenType> types;
  std::unordered_map<std::string_view, int> ids;
};

// Turns plain text, which holds no special token, into tokens and back.
class TextCodec {
 public:
  virtual ~TextCodec() = default;
  virtual void encode(std::string_view text, std::vector<int>& tokens) const = 0;
  virtual std::string decode(int token) const = 0;
  // Whether text starts with BOS, given what the model's header says about that, if anything.
  virtual bool starts_with_begin_token(std::optional<bool> stated) const = 0;
};

}  // namespace dyno
