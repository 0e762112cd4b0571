// These tests compare our engine with llama.cpp on the same files.
#include <cstring>

#include "compute/engine/tokenizer/tokenizer.h"
#include "model/quant/quantize.h"
#include "model/synthetic/random_weights.h"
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
  for (const char* splitting : {"llama-bpe", "qwen2", "gpt-2", "smaug-bpe", "tekken", "gpt-4o"}) {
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

TEST_F(PeerTest, EveryWeightTypeDecodesAlike) {
  Random random(1);
  for (const TensorType type : kWeightTypes) {
    if (type == TensorType::kF32 || !is_gguf_type(type)) continue;  // ggml has no converter.
    std::vector<float> values(4096);
    const Bytes stored(stored_bytes(type, std::ssize(values)));
    fill_random_weights(type, std::ssize(values), 1, random, stored.data());
    dequantize(type, stored.data(), values);
    EXPECT_LT(relative_error(values, oracle::dequantize(type, stored.data(), std::ssize(values))),
              1e-6)
        << type_name(type);
  }
}

void expect_same_logits(const GgufWriter& writer, const Path& path, const Path& adapter = {}) {
  writer.write(path);
  const std::vector<int> tokens = random_tokens(80, 301);
  const std::vector<float> expected =
      oracle::logits(path, tokens, oracle::Kernels::kFastest, adapter);
  for (const KernelSet* kernels : available_kernel_sets()) {
    // llama.cpp rounds queries and attention weights to half precision, and we do not.
    EXPECT_LT(relative_error(all_logits(path, *kernels, tokens, {.adapter = adapter}), expected),
              2e-3)
        << kernels->name;
  }
}

TEST_F(PeerTest, EveryArchitectureGivesTheSameLogits) {
  SyntheticModel mixtral = tiny_model("qwen3moe");
  mixtral.shape.architecture = "llama";
  mixtral.shape.heads = 4;
  for (const SyntheticModel& model :
       {tiny_model("llama"), tiny_model("qwen2"), tiny_model("qwen3"), tiny_model("qwen3moe"),
        mixtral, tiny_model("gemma3"), tiny_model("gpt-oss")}) {
    SCOPED_TRACE(model.shape.architecture);
    expect_same_logits(describe_synthetic(model), folder / "model.gguf");
  }
}

TEST_F(PeerTest, WindowedArchitecturesFollowTheirHeaders) {
  GgufWriter gemma = describe_synthetic(tiny_model("gemma3"));
  gemma.set_text("gemma3.rope.scaling.type", "linear");
  gemma.set_float("gemma3.rope.scaling.factor", 8);
  gemma.set_float("gemma3.rope.freq_base_swa", 300);
  gemma.set_float("gemma3.final_logit_softcapping", 2);
  gemma.set_integer("gemma3.attention.sliding_window_pattern", 3);
  expect_same_logits(gemma, folder / "model.gguf");
  GgufWriter gpt_oss = describe_synthetic(tiny_model("gpt-oss"));
  gpt_oss.set_text("gpt-oss.rope.scaling.type", "yarn");
  gpt_oss.set_float("gpt-oss.rope.scaling.factor", 32);
  gpt_oss.set_integer("gpt-oss.rope.scaling.original_context_length", 4096);
  expect_same_logits(gpt_oss, folder / "model.gguf");
}

TEST_F(PeerTest, AnAdapterGivesTheSameLogits) {
  for (const char* architecture : {"llama", "qwen3moe"}) {
    SCOPED_TRACE(architecture);
    const GgufWriter writer = describe_synthetic(tiny_model(architecture));
    describe_adapter(GgufModel(writer, ""), 5).write(folder / "adapter.gguf");
    expect_same_logits(writer, folder / "model.gguf", folder / "adapter.gguf");
  }
}

TEST_F(PeerTest, EveryRopeScalingGivesTheSameLogits) {
  for (const char* scaling : {"linear", "yarn"}) {
    SCOPED_TRACE(scaling);
    GgufWriter writer = describe_synthetic(tiny_model("qwen3"));
    writer.set_text("qwen3.rope.scaling.type", scaling);
    writer.set_float("qwen3.rope.scaling.factor", 4);
    writer.set_integer("qwen3.rope.scaling.original_context_length", 512);
    expect_same_logits(writer, folder / "model.gguf");
  }
  GgufWriter llama3 = describe_synthetic(tiny_model("llama"));
  llama3.add_tensor("rope_freqs.weight", TensorType::kF32, {32},
                    [](int64_t count, uint8_t* stored) {
                      for (int64_t pair = 0; pair < count; ++pair) {
                        const float factor = 1 + static_cast<float>(pair) / 2;
                        std::memcpy(stored + pair * sizeof factor, &factor, sizeof factor);
                      }
                    });
  expect_same_logits(llama3, folder / "model.gguf");
}

}  // namespace
}  // namespace dyno::test
