#include "compute/engine/tokenizer/gemma4_codec.h"

#include "compute/engine/tokenizer/piece_spelling.h"

namespace dyno {

void Gemma4Codec::encode(std::string_view text, std::vector<int>& tokens) const {
  const std::string marked = mark_spaces(text);
  for (std::string_view rest = marked; !rest.empty();) {
    const bool is_newlines = rest[0] == '\n';
    const std::string_view run =
        rest.substr(0, is_newlines ? rest.find_first_not_of('\n') : rest.find('\n'));
    rest.remove_prefix(run.size());
    // A run of newlines that is a token stays whole, whether or not the merges lead to it.
    if (is_newlines && vocabulary_.find(run)) {
      encode_piece(vocabulary_, run, tokens);
      continue;
    }
    for (const std::string_view piece : merges_.apply(run)) {
      encode_piece(vocabulary_, piece, tokens);
    }
  }
}

std::string Gemma4Codec::decode(int token) const {
  return decode_piece(vocabulary_, token);
}

}  // namespace dyno
