#include "compute/engine/tokenizer/sentence_piece_codec.h"

#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "compute/engine/tokenizer/pair_merger.h"

namespace dyno {
namespace {

constexpr std::string_view kSpaceMark = "\u2581";

}  // namespace

SentencePieceCodec::SentencePieceCodec(const Metadata& metadata, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      scores_(metadata.numbers("tokenizer.ggml.scores")),
      adds_space_(metadata.integer("tokenizer.ggml.add_space_prefix").value_or(1) != 0) {
  scores_.resize(vocabulary.texts.size());
}

void SentencePieceCodec::encode(std::string_view text, std::vector<int>& tokens) const {
  const std::string marked =
      std::string(adds_space_ ? kSpaceMark : "") + replace_all(text, " ", kSpaceMark);
  const auto cost = [&](std::string_view left, std::string_view right) -> std::optional<double> {
    const auto joined = vocabulary_.find({left.data(), left.size() + right.size()});
    if (!joined) return std::nullopt;
    return -scores_[*joined];
  };
  for (const std::string_view piece : merge_pairs(marked, cost)) {
    if (const auto token = vocabulary_.find(piece)) {
      tokens.push_back(*token);
      continue;
    }
    for (const char byte : piece) {
      const auto token =
          vocabulary_.find(fmt::format("<0x{:02X}>", static_cast<unsigned char>(byte)));
      if (!token) throw Error("this model's vocabulary cannot spell '{}'. Leave it out.", piece);
      tokens.push_back(*token);
    }
  }
}

std::string SentencePieceCodec::decode(int token) const {
  const std::string_view text = vocabulary_.texts[token];
  if (vocabulary_.types[token] == TokenType::kByte && text.size() == std::size("<0x00>") - 1) {
    unsigned char byte = 0;
    std::from_chars(&text[3], &text[5], byte, 16);
    return {static_cast<char>(byte)};
  }
  return replace_all(text, kSpaceMark, " ");
}

}  // namespace dyno
