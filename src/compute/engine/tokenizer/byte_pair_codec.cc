#include "compute/engine/tokenizer/byte_pair_codec.h"

#include "base/text.h"

namespace dyno {
namespace {

// This handles only code points below 0x800.
std::string to_utf8(int code_point) {
  if (code_point < 0x80) return {static_cast<char>(code_point)};
  return {static_cast<char>(0xc0 | code_point >> 6), static_cast<char>(0x80 | (code_point & 0x3f))};
}

}  // namespace

BytePairCodec::BytePairCodec(const Metadata& metadata, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      splitter_(metadata.text("tokenizer.ggml.pre").value_or("default")),
      merges_(metadata) {
  // Visible Latin-1 characters stand for themselves; the others follow in order from U+0100.
  int next_stand_in = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    spellings_[byte] = to_utf8(visible ? byte : next_stand_in++);
    bytes_by_spelling_[spellings_[byte]] = static_cast<char>(byte);
  }
}

void BytePairCodec::encode(std::string_view text, std::vector<int>& tokens) const {
  for (const std::string_view word : splitter_.split(text)) {
    std::string spelled;
    for (const char byte : word) spelled += spellings_[static_cast<unsigned char>(byte)];
    encode_word(spelled, tokens);
  }
}

void BytePairCodec::encode_word(std::string_view spelled, std::vector<int>& tokens) const {
  if (const auto whole = vocabulary_.find(spelled); whole && splitter_.follows_llama3()) {
    return tokens.push_back(*whole);
  }
  // Some vocabularies lack a few control bytes. Like llama.cpp, this drops them.
  for (const std::string_view piece : merges_.apply(spelled)) {
    if (const auto token = vocabulary_.find(piece)) tokens.push_back(*token);
  }
}

std::string BytePairCodec::decode(int token) const {
  std::string bytes;
  for (std::string_view rest = vocabulary_.texts[token]; !rest.empty();) {
    const std::string_view character = rest.substr(0, utf8_length(rest[0]));
    const auto found = bytes_by_spelling_.find(character);
    bytes += found == bytes_by_spelling_.end() ? character : std::string_view(&found->second, 1);
    rest.remove_prefix(character.size());
  }
  return bytes;
}

}  // namespace dyno
