#include "model/synthetic/synthetic_vocabulary.h"

#include <fmt/format.h>

#include "base/random.h"
#include "model/gguf/token_type.h"

namespace dyno {
namespace {

// 0 is "", 1 is "a", 26 is "z", 27 is "aa".
std::string letters_for(int number) {
  std::string letters;
  for (; number > 0; number = (number - 1) / 26) {
    letters += static_cast<char>('a' + (number - 1) % 26);
  }
  return letters;
}

}  // namespace

void add_synthetic_vocabulary(int size, GgufWriter& writer) {
  std::vector<std::string> tokens;
  std::vector<int32_t> types;
  std::vector<float> scores;
  Random random(1);
  const auto add = [&](std::string token, TokenType type) {
    tokens.push_back(std::move(token));
    types.push_back(static_cast<int32_t>(type));
    scores.push_back(type == TokenType::kNormal ? static_cast<float>(-random.below(1000)) : 0);
  };
  add("<unk>", TokenType::kUnknown);
  add("<s>", TokenType::kControl);
  add("</s>", TokenType::kControl);
  for (int byte = 0; byte < 256; ++byte) add(fmt::format("<0x{:02X}>", byte), TokenType::kByte);
  for (int number = 1; std::ssize(tokens) < size; ++number) {
    add((number % 2 == 1 ? "\u2581" : "") + letters_for(number / 2), TokenType::kNormal);
  }
  writer.set_text("tokenizer.ggml.model", "llama");
  writer.set_texts("tokenizer.ggml.tokens", tokens);
  writer.set_floats("tokenizer.ggml.scores", scores);
  writer.set_integers("tokenizer.ggml.token_type", types);
  writer.set_integer("tokenizer.ggml.unknown_token_id", 0);
  writer.set_integer("tokenizer.ggml.bos_token_id", 1);
  writer.set_integer("tokenizer.ggml.eos_token_id", 2);
}

}  // namespace dyno
