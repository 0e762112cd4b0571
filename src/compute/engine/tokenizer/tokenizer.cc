#include "compute/engine/tokenizer/tokenizer.h"

#include <algorithm>
#include <bitset>

#include "base/error.h"
#include "compute/engine/tokenizer/byte_pair_codec.h"
#include "compute/engine/tokenizer/gemma4_codec.h"
#include "compute/engine/tokenizer/sentence_piece_codec.h"

namespace dyno {
namespace {

// Chat models end a turn with these, and their headers often do not say so.
constexpr std::string_view kEndMarkers[] = {
    "<|im_end|>", "<|endoftext|>",    "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>",
    "<|end|>",    "<end_of_turn>",    "<|return|>", "<|call|>",   "<eos>",
    "<turn|>",    "<|tool_response>", "</s>"};

std::unique_ptr<TextCodec> make_codec(const Metadata& metadata, const Vocabulary& vocabulary) {
  if (vocabulary.texts.empty()) {
    throw Unavailable(
        "this model file has no vocabulary, so it takes no text. 'bench' still works.");
  }
  const std::string_view kind = metadata.text("tokenizer.ggml.model").value_or("");
  if (kind == "gpt2") return std::make_unique<BytePairCodec>(metadata, vocabulary);
  if (kind == "llama") return std::make_unique<SentencePieceCodec>(metadata, vocabulary);
  if (kind == "gemma4") return std::make_unique<Gemma4Codec>(metadata, vocabulary);
  throw Unavailable(
      "our engine has BPE and SentencePiece tokenizers, and this model's is '{}'. "
      "'bench' needs no tokenizer and still works.",
      kind);
}

}  // namespace

Tokenizer::Tokenizer(const Metadata& metadata)
    : vocabulary_(metadata), codec_(make_codec(metadata, vocabulary_)) {
  const auto token_named = [&](std::string_view role) -> std::optional<int> {
    const int64_t id =
        metadata.integer(fmt::format("tokenizer.ggml.{}_token_id", role)).value_or(-1);
    if (id < 0 || id >= std::ssize(vocabulary_.texts)) return std::nullopt;
    return static_cast<int>(id);
  };
  const auto stated = metadata.integer("tokenizer.ggml.add_bos_token");
  if (codec_->starts_with_begin_token(stated ? std::optional(*stated != 0) : std::nullopt)) {
    begin_token_ = token_named("bos");
  }
  for (const std::string_view role : {"eos", "eot", "eom"}) {
    if (const auto token = token_named(role)) end_tokens_.push_back(*token);
  }
  for (const std::string_view marker : kEndMarkers) {
    // In gpt-oss this marker ends only the reasoning, and the answer follows.
    if (marker == "<|end|>" && vocabulary_.find("<|return|>")) continue;
    // In Gemma 4 this is an HTML tag.
    if (marker == "</s>" && vocabulary_.find("<|tool_response>")) continue;
    if (const auto token = vocabulary_.find(marker)) end_tokens_.push_back(*token);
  }
  for (int token = 0; token < std::ssize(vocabulary_.texts); ++token) {
    const TokenType type = vocabulary_.types[token];
    const bool special = type == TokenType::kControl || type == TokenType::kUserDefined ||
                         type == TokenType::kUnknown || ends_generation(token);
    if (special && !vocabulary_.texts[token].empty()) special_tokens_.push_back(token);
  }
  std::stable_sort(special_tokens_.begin(), special_tokens_.end(), [&](int left, int right) {
    return vocabulary_.texts[left].size() > vocabulary_.texts[right].size();
  });
}

std::vector<int> Tokenizer::encode(std::string_view text) const {
  std::vector<int> tokens;
  if (begin_token_) tokens.push_back(*begin_token_);
  std::bitset<256> opens_special;
  for (const int token : special_tokens_) {
    opens_special.set(static_cast<unsigned char>(vocabulary_.texts[token][0]));
  }
  for (size_t plain = 0; plain < text.size();) {
    const auto special =
        !opens_special[static_cast<unsigned char>(text[plain])]
            ? special_tokens_.end()
            : std::find_if(special_tokens_.begin(), special_tokens_.end(), [&](int token) {
                return text.substr(plain).starts_with(vocabulary_.texts[token]);
              });
    if (special == special_tokens_.end()) {
      ++plain;
      continue;
    }
    if (plain > 0) codec_->encode(text.substr(0, plain), tokens);
    tokens.push_back(*special);
    text.remove_prefix(plain + vocabulary_.texts[*special].size());
    plain = 0;
  }
  if (!text.empty()) codec_->encode(text, tokens);
  return tokens;
}

std::string Tokenizer::decode(int token) const {
  // Embedding tables are often padded beyond the vocabulary.
  if (token < 0 || token >= std::ssize(vocabulary_.texts)) return "";
  switch (vocabulary_.types[token]) {
    case TokenType::kNormal:
    case TokenType::kByte:
      return codec_->decode(token);
    case TokenType::kUserDefined:
      return std::string(vocabulary_.texts[token]);
    default:
      return "";
  }
}

bool Tokenizer::ends_generation(int token) const {
  return std::find(end_tokens_.begin(), end_tokens_.end(), token) != end_tokens_.end();
}

}  // namespace dyno
