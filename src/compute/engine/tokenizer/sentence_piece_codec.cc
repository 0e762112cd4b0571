#include "compute/engine/tokenizer/sentence_piece_codec.h"

#include "compute/engine/tokenizer/pair_merger.h"
#include "compute/engine/tokenizer/piece_spelling.h"

namespace dyno {

SentencePieceCodec::SentencePieceCodec(const Metadata& metadata, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      scores_(metadata.numbers("tokenizer.ggml.scores")),
      adds_space_(metadata.integer("tokenizer.ggml.add_space_prefix").value_or(1) != 0) {
  scores_.resize(vocabulary.texts.size());
}

void SentencePieceCodec::encode(std::string_view text, std::vector<int>& tokens) const {
  const std::string marked = mark_spaces(adds_space_ ? " " : "") + mark_spaces(text);
  const auto cost = [&](std::string_view left, std::string_view right) -> std::optional<double> {
    const auto joined = vocabulary_.find({left.data(), left.size() + right.size()});
    if (!joined) return std::nullopt;
    return -scores_[*joined];
  };
  for (const std::string_view piece : merge_pairs(marked, cost)) {
    encode_piece(vocabulary_, piece, tokens);
  }
}

std::string SentencePieceCodec::decode(int token) const {
  return decode_piece(vocabulary_, token);
}

}  // namespace dyno
