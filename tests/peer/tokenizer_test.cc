// These tests compare our tokenizers with llama.cpp's on the same vocabularies.
#include "compute/engine/tokenizer/tokenizer.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "model/gguf/token_type.h"
#include "peer/peer_test.h"

namespace dyno::test {
namespace {

std::vector<std::string> varied_texts() {
  std::vector<std::string> texts{
      "",
      " ",
      "\n",
      "Hello world",
      " leading and trailing  ",
      "runs   of      spaces\t\ttabs \n \n\n  lines\r\n",
      "Çà et là, l'été naïf; Ångström, Straße, ŁÓDŹ, e\u0301 and i\u0308",
      "日本語のテキスト、中文文本，한국어 문장。",
      "Привет, мир! مرحبا بالعالم שלום नमस्ते ไทย",
      "🙂👩‍👩‍👧 🇳🇴 ✈️ a🎉b",
      "0 12 345 6789 1,000,000.50 ٣٤٥ ½ Ⅷ x2y 2026-12-25",
      "I'm sure THEY'RE here; we've, he'll, IT'S, don't 'tis",
      "if (a<=b) { x += y[0]->z; } // __init__ !!! ...\n/path/to",
      "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n",
      "<s>one</s> two <unk><s",
      "no\u00a0break\u3000wide\u2003em\u200bzero",
      "<|turn>user\nHi<turn|>\n\n\n\n\n<|turn>model\n\n\n<|channel> a\u2581b<eos>",
      "a\u0301\u0301b \u0301. !\u0301? 1\u0301 \n\u0301 हिन्दी में, كَتَبَ",
      std::string(300, 'a') + std::string(70, ' ') + "end",
      prose()};
  // Seeded mixtures find the borders between rules that written examples miss.
  const std::vector<std::string> pieces{" ",  "  ", "\n", "\t", "a",  "The", "É",    "é", "7",
                                        "42", "'s", "'",  ".",  "?!", "語",  "🙂", "-", "/"};
  Random random(3);
  for (int count = 0; count < 300; ++count) {
    std::string& text = texts.emplace_back();
    for (int piece = 0; piece < 12; ++piece) text += pieces[random.below(std::ssize(pieces))];
  }
  return texts;
}

void expect_same_tokens(const Path& path) {
  const GgufModel model(path);
  const Tokenizer tokenizer(model.metadata());
  const std::vector<std::string> texts = varied_texts();
  const std::vector<std::vector<int>> expected = oracle::tokenize(path, texts);
  for (size_t index = 0; index < texts.size(); ++index) {
    ASSERT_EQ(tokenizer.encode(texts[index]), expected[index]) << '"' << texts[index] << '"';
  }
}

TEST_F(RealModelTest, BytePairTokensAreIdentical) {
  expect_same_tokens(real_model("F16"));
  const GgufModel model(real_model("F16"));
  const Tokenizer tokenizer(model.metadata());
  const std::string text = "Çà, 日本語 🙂  12\n";
  std::string decoded;
  for (const int token : tokenizer.encode(text)) decoded += tokenizer.decode(token);
  EXPECT_EQ(decoded, text);
}

TEST_F(RealModelTest, EveryWordSplittingGivesIdenticalTokens) {
  const GgufModel real(real_model("F16"));
  for (const char* splitting :
       {"llama-bpe", "qwen2", "gpt-2", "smaug-bpe", "tekken", "gpt-4o", "qwen35"}) {
    SCOPED_TRACE(splitting);
    GgufWriter writer;
    writer.set_text("general.architecture", "llama");
    writer.set_text("tokenizer.ggml.model", "gpt2");
    writer.set_text("tokenizer.ggml.pre", splitting);
    writer.set_integer("tokenizer.ggml.bos_token_id", 1);
    for (const char* key : {"tokenizer.ggml.tokens", "tokenizer.ggml.merges"}) {
      const std::vector<std::string_view> texts = real.metadata().texts(key);
      writer.set_texts(key, std::vector<std::string>(texts.begin(), texts.end()));
    }
    writer.write(folder / "vocabulary.gguf");
    expect_same_tokens(folder / "vocabulary.gguf");
  }
}

TEST_F(PeerTest, SentencePieceTokensAreIdentical) {
  SyntheticModel model = tiny_model("llama", "Q8_0");
  model.shape.vocabulary = 40'000;
  describe_synthetic(model).write(folder / "model.gguf");
  expect_same_tokens(folder / "model.gguf");
}

// Learns BPE merges from `pieces`, most frequent pair first, and adds the tokens that they make.
std::vector<std::string> learn_merges(std::vector<std::string> pieces, int count,
                                      std::set<std::string>& tokens) {
  std::vector<std::string> merges;
  while (std::ssize(merges) < count && pieces.size() > 1) {
    std::map<std::pair<std::string, std::string>, int> counts;
    for (size_t index = 1; index < pieces.size(); ++index) {
      ++counts[{pieces[index - 1], pieces[index]}];
    }
    const auto [left, right] =
        std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
    merges.push_back(fmt::format("{} {}", left, right));
    tokens.insert(left + right);
    for (size_t index = 1; index < pieces.size(); ++index) {
      if (pieces[index - 1] != left || pieces[index] != right) continue;
      pieces[index - 1] += right;
      pieces.erase(pieces.begin() + static_cast<int64_t>(index));
    }
  }
  return merges;
}

// SmolLM2's merges join no combining marks, so they cannot tell Qwen3.5's words from Qwen2's.
TEST_F(PeerTest, Qwen35KeepsCombiningMarksInTheirWords) {
  std::vector<std::vector<int>> answers;
  for (const char* splitting : {"qwen2", "qwen35"}) {
    GgufWriter writer;
    writer.set_text("general.architecture", "llama");
    writer.set_text("tokenizer.ggml.model", "gpt2");
    writer.set_text("tokenizer.ggml.pre", splitting);
    writer.set_integer("tokenizer.ggml.bos_token_id", 0);
    writer.set_integer("tokenizer.ggml.eos_token_id", 0);
    // The bytes of U+0301 are spelled U+00CC and U+0123, and a newline U+010A.
    writer.set_texts(
        "tokenizer.ggml.tokens",
        std::vector<std::string>{"<|endoftext|>", "\u010a", "a", "!", "\u00cc", "\u0123",
                                 "\u00cc\u0123", "a\u00cc\u0123", "\u00cc\u0123!"});
    writer.set_texts("tokenizer.ggml.merges",
                     std::vector<std::string>{"\u00cc \u0123", "\u00cc\u0123 !", "a \u00cc\u0123"});
    writer.write(folder / "vocabulary.gguf");
    const GgufModel model(folder / "vocabulary.gguf");
    answers.push_back(Tokenizer(model.metadata()).encode("a\u0301!"));
    EXPECT_EQ(answers.back(), oracle::tokenize(folder / "vocabulary.gguf", {"a\u0301!"})[0]);
  }
  EXPECT_NE(answers[0], answers[1]);
}

// Some of its merges cross a newline, and no merge leads to its token of three newlines.
GgufWriter small_gemma4_vocabulary() {
  const std::string text = replace_all(
      replace_all(prose().substr(0, 1500), ". ", ".\n") + "日本語 語\na\n\n  a\n\n", " ", "\u2581");
  std::vector<std::string> characters;
  for (size_t at = 0; at < text.size(); at += characters.back().size()) {
    characters.push_back(text.substr(at, utf8_length(text[at])));
  }
  std::set<std::string> learned(characters.begin(), characters.end());
  learned.insert({"\n\n\n", "</s>"});
  const std::vector<std::string> merges = learn_merges(characters, 200, learned);

  std::vector<std::string> tokens;
  std::vector<int32_t> types;
  const auto add = [&](const std::string& token, TokenType type) {
    tokens.push_back(token);
    types.push_back(static_cast<int32_t>(type));
  };
  for (const char* token : {"<pad>", "<eos>", "<bos>", "<|turn>", "<turn|>"}) {
    add(token, TokenType::kControl);
  }
  for (const char* token : {"<|channel>", "<|tool_response>"}) add(token, TokenType::kUserDefined);
  for (int byte = 0; byte < 256; ++byte) add(fmt::format("<0x{:02X}>", byte), TokenType::kByte);
  for (const std::string& token : learned) add(token, TokenType::kNormal);

  GgufWriter writer;
  writer.set_text("general.architecture", "llama");
  writer.set_text("tokenizer.ggml.model", "gemma4");
  writer.set_texts("tokenizer.ggml.tokens", tokens);
  writer.set_integers("tokenizer.ggml.token_type", types);
  writer.set_texts("tokenizer.ggml.merges", merges);
  writer.set_integer("tokenizer.ggml.bos_token_id", 2);
  writer.set_integer("tokenizer.ggml.add_bos_token", 0, ValueType::kBool);
  return writer;
}

TEST_F(PeerTest, Gemma4TokensAreIdentical) {
  small_gemma4_vocabulary().write(folder / "vocabulary.gguf");
  expect_same_tokens(folder / "vocabulary.gguf");
  const GgufModel model(folder / "vocabulary.gguf");
  const Tokenizer tokenizer(model.metadata());
  const std::string text = " Çà, the 日本語 🙂  12\n\n\n\n<|channel>";
  std::string decoded;
  for (const int token : tokenizer.encode(text)) decoded += tokenizer.decode(token);
  EXPECT_EQ(decoded, text);
  EXPECT_TRUE(tokenizer.ends_generation(tokenizer.encode("<turn|>").back()));
  EXPECT_FALSE(tokenizer.ends_generation(tokenizer.encode("<|turn>").back()));
}

}  // namespace
}  // namespace dyno::test
