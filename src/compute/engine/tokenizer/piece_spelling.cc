#include "compute/engine/tokenizer/piece_spelling.h"

#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

constexpr std::string_view kSpaceMark = "\u2581";

}  // namespace

std::string mark_spaces(std::string_view text) {
  return replace_all(text, " ", kSpaceMark);
}

void encode_piece(const Vocabulary& vocabulary, std::string_view piece, std::vector<int>& tokens) {
  if (const auto token = vocabulary.find(piece)) return tokens.push_back(*token);
  for (const char byte : piece) {
    const auto token = vocabulary.find(fmt::format("<0x{:02X}>", static_cast<unsigned char>(byte)));
    if (!token) throw Error("this model's vocabulary cannot spell '{}'. Leave it out.", piece);
    tokens.push_back(*token);
  }
}

std::string decode_piece(const Vocabulary& vocabulary, int token) {
  const std::string_view text = vocabulary.texts[token];
  if (vocabulary.types[token] == TokenType::kByte && text.size() == std::size("<0x00>") - 1) {
    unsigned char byte = 0;
    std::from_chars(&text[3], &text[5], byte, 16);
    return {static_cast<char>(byte)};
  }
  return replace_all(text, kSpaceMark, " ");
}

}  // namespace dyno
