#pragma once

#include "compute/engine/tokenizer/vocabulary.h"

// SentencePiece's way to spell tokens: as UTF-8 text with U+2581 for a space, or as single bytes
// such as <0x0A>.
namespace dyno {

std::string mark_spaces(std::string_view text);

// Appends the piece's token or, if it has none, those of its bytes. Throws if a byte has none.
void encode_piece(const Vocabulary& vocabulary, std::string_view piece, std::vector<int>& tokens);

std::string decode_piece(const Vocabulary& vocabulary, int token);

}  // namespace dyno
