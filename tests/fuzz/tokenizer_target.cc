// An input that starts as a GGUF file is a vocabulary, which then encodes that input. Any other is
// a text for a sound vocabulary, which its first byte chooses.
#include <memory>

#include "base/text.h"
#include "compute/engine/tokenizer/tokenizer.h"
#include "fuzz/targets.h"
#include "model/gguf/gguf_model.h"
#include "model/synthetic/synthetic_vocabulary.h"

namespace dyno::fuzz {
namespace {

constexpr const char* kWordSplittings[] = {"llama3", "dbrx",   "qwen2",  "smollm",
                                           "gpt-2",  "tekken", "gpt-4o", "qwen35"};

// With a token for every byte, or only those that it merges.
GgufWriter byte_pair_vocabulary(const char* splitting, bool has_every_byte) {
  std::vector<std::string> tokens{"<|im_end|>", "th", "the", "\u0120the", "12", "t", "h", "e"};
  for (int point = 0x21; has_every_byte && point < 0x144; ++point) {
    tokens.push_back(point < 0x80 ? std::string{static_cast<char>(point)}
                                  : std::string{static_cast<char>(0xc0 | point >> 6),
                                                static_cast<char>(0x80 | (point & 0x3f))});
  }
  GgufWriter writer;
  writer.set_text("tokenizer.ggml.model", "gpt2");
  writer.set_text("tokenizer.ggml.pre", splitting);
  writer.set_texts("tokenizer.ggml.tokens", tokens);
  writer.set_integers("tokenizer.ggml.token_type", std::vector{4, 1, 1});
  writer.set_texts("tokenizer.ggml.merges",
                   std::vector<std::string>{"t h", "th e", "\u0120 the", "1 2"});
  return writer;
}

GgufWriter sentence_piece_vocabulary() {
  GgufWriter writer;
  add_synthetic_vocabulary(330, writer);
  return writer;
}

GgufWriter gemma4_vocabulary() {
  std::vector<std::string> tokens{"<eos>", "G", "GG", "\u2581", "\n\n"};
  std::vector<int32_t> types{3, 1, 1, 1, 1};
  for (int byte = 0; byte < 256; ++byte) {
    tokens.push_back(fmt::format("<0x{:02X}>", byte));
    types.push_back(6);
  }
  GgufWriter writer;
  writer.set_texts("tokenizer.ggml.tokens", tokens);
  writer.set_integers("tokenizer.ggml.token_type", types);
  writer.set_text("tokenizer.ggml.model", "gemma4");
  writer.set_texts("tokenizer.ggml.merges", std::vector<std::string>{"G G", "\n \n"});
  return writer;
}

struct SoundTokenizer {
  explicit SoundTokenizer(const GgufWriter& writer)
      : model(writer, "sound"), tokenizer(model.metadata()) {}

  GgufModel model;
  Tokenizer tokenizer;
};

std::string there_and_back(const Tokenizer& tokenizer, std::string_view text) {
  std::string decoded;
  for (const int token : tokenizer.encode(text)) decoded += tokenizer.decode(token);
  return decoded;
}

void read_vocabulary(std::string_view input) {
  const GgufHeader header = parse_gguf(input, std::ssize(input), "input");
  const Tokenizer tokenizer(header.metadata);
  const int64_t size = header.metadata.find("tokenizer.ggml.tokens")->count;
  for (int token = -1; token <= size; ++token) tokenizer.decode(token);
  for (const int token : tokenizer.encode(input.substr(0, 400))) {
    require(token >= 0 && token < size, "every token is in the vocabulary");
  }
}

void read_text(size_t choice, std::string_view text) {
  static std::unique_ptr<SoundTokenizer> made[std::size(kWordSplittings) + 1];
  choice %= std::size(made);
  const bool is_byte_pair = choice < std::size(kWordSplittings);
  if (!made[choice]) {
    made[choice] = std::make_unique<SoundTokenizer>(
        is_byte_pair ? byte_pair_vocabulary(kWordSplittings[choice], /*has_every_byte=*/true)
                     : sentence_piece_vocabulary());
  }
  const std::string decoded = there_and_back(made[choice]->tokenizer, text);
  if (is_byte_pair) return require(decoded == text, "byte pairs give the text back");
  // SentencePiece adds a space, has its own mark for one, and decodes no control token.
  if (text.empty() || text.find('<') != std::string_view::npos) return;
  require(replace_all(decoded, "\u2581", " ") == " " + replace_all(text, "\u2581", " "),
          "sentence pieces give the text back");
}

void read_tokenizer_input(std::string_view input) {
  if (input.empty() || input.starts_with("GGUF")) return read_vocabulary(input);
  read_text(static_cast<unsigned char>(input[0]), input.substr(1));
}

std::vector<std::string> tokenizer_seeds() {
  std::vector<std::string> seeds{byte_pair_vocabulary("qwen2", /*has_every_byte=*/false).header(),
                                 sentence_piece_vocabulary().header(),
                                 gemma4_vocabulary().header()};
  for (size_t choice = 0; choice <= std::size(kWordSplittings); ++choice) {
    seeds.push_back(fmt::format("{}It's the 12345th naïveCase,\r\n\t  日本語 🙂 x", choice));
  }
  seeds.emplace_back("0the<|im_end|> the");
  return seeds;
}

}  // namespace

const Target kTokenizer{"tokenizer", read_tokenizer_input, tokenizer_seeds};

}  // namespace dyno::fuzz
