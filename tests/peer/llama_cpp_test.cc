// Our engine against llama.cpp, on the same files.
#include <cmath>
#include <cstring>
#include <iostream>

#include "base/environment.h"
#include "engine/tokenizer/tokenizer.h"
#include "model/quantize.h"
#include "model/random_weights.h"
#include "peer/llama_oracle.h"
#include "support/support.h"

namespace dyno::test {
namespace {

Path real_model(const std::string& type) {
  return Path(DYNO_TEST_CACHE) / "models" / (type + ".gguf");
}

class PeerTest : public testing::Test {
 protected:
  void SetUp() override { require(oracle::is_installed(), "llama.cpp"); }

  static void require(bool present, const std::string& what) {
    if (present) return;
    if (environment_variable("CI") == "true") FAIL() << what << " is missing, and CI may not skip";
    GTEST_SKIP() << what << " is missing; see scripts/prepare-test-inputs.sh";
  }

  TemporaryFolder folder;
};

class RealModelTest : public PeerTest {
 protected:
  void SetUp() override {
    require(oracle::is_installed() && std::filesystem::exists(real_model("Q4_K_M")),
            "llama.cpp or the real model");
  }
};

std::string prose() {
  return read_file(Path(DYNO_TEST_DATA) / "prose.txt").value();
}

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
  for (const char* splitting : {"llama-bpe", "qwen2", "gpt-2", "smaug-bpe", "tekken"}) {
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
    if (type == TensorType::kF32) continue;  // ggml has nothing to convert.
    std::vector<float> values(4096);
    const Bytes stored(stored_bytes(type, std::ssize(values)));
    fill_random_weights(type, std::ssize(values), 1, random, stored.data());
    dequantize(type, stored.data(), values);
    EXPECT_LT(relative_error(values, oracle::dequantize(type, stored.data(), std::ssize(values))),
              1e-6)
        << type_name(type);
  }
}

void expect_same_logits(const GgufWriter& writer, const Path& path) {
  writer.write(path);
  const std::vector<int> tokens = random_tokens(80, 301);
  const std::vector<float> expected = oracle::logits(path, tokens);
  for (const KernelSet* kernels : available_kernel_sets()) {
    // llama.cpp rounds queries and attention weights to half precision, and we do not.
    EXPECT_LT(relative_error(all_logits(path, *kernels, tokens), expected), 2e-3) << kernels->name;
  }
}

TEST_F(PeerTest, EveryArchitectureGivesTheSameLogits) {
  SyntheticModel mixtral = tiny_model("qwen3moe");
  mixtral.shape.architecture = "llama";
  mixtral.shape.heads = 4;
  for (const SyntheticModel& model : {tiny_model("llama"), tiny_model("qwen2"), tiny_model("qwen3"),
                                      tiny_model("qwen3moe"), mixtral}) {
    SCOPED_TRACE(model.shape.architecture);
    expect_same_logits(describe_synthetic(model), folder / "model.gguf");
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

struct Predictions {
  double perplexity;
  std::vector<int64_t> top_tokens;
};

Predictions score(const std::vector<float>& logits, const std::vector<int>& tokens) {
  const size_t vocabulary = logits.size() / tokens.size();
  Predictions predictions{0, {}};
  double surprise = 0;
  for (size_t position = 0; position + 1 < tokens.size(); ++position) {
    const float* row = &logits[position * vocabulary];
    const float* top = std::max_element(row, row + vocabulary);
    predictions.top_tokens.push_back(top - row);
    double total = 0;
    for (size_t token = 0; token < vocabulary; ++token) total += expf(row[token] - *top);
    surprise += std::log(total) + *top - row[tokens[position + 1]];
  }
  predictions.perplexity = std::exp(surprise / static_cast<double>(tokens.size() - 1));
  return predictions;
}

double agreement(const Predictions& ours, const Predictions& theirs) {
  double same = 0;
  for (size_t position = 0; position < ours.top_tokens.size(); ++position) {
    if (ours.top_tokens[position] == theirs.top_tokens[position]) ++same;
  }
  return same / static_cast<double>(ours.top_tokens.size());
}

class PerplexityTest : public RealModelTest, public testing::WithParamInterface<std::string> {};

TEST_P(PerplexityTest, IsWithinOnePercentOfLlamaCpp) {
  const std::string type = GetParam();
  const Path path = real_model(type);
  const GgufModel model(path);
  ASSERT_TRUE(std::any_of(model.tensors().begin(), model.tensors().end(),
                          [&](const Tensor& tensor) {
                            return tensor.shape[1] > 1 && type.starts_with(type_name(tensor.type));
                          }))
      << "llama-quantize put no " << type << " in the file";

  const std::vector<int> tokens = Tokenizer(model.metadata()).encode(prose());
  const Predictions theirs = score(oracle::logits(path, tokens), tokens);
  for (const KernelSet* kernels : available_kernel_sets()) {
    // The reference takes a minute a file, and treats all types alike once they are decoded.
    if (kernels == &kReferenceKernels && type != "Q4_K_M") continue;
    for (const TensorType cache_type : kCacheTypes) {
      if (cache_type != TensorType::kF16 && type != "Q8_0") continue;
      const Predictions ours =
          score(all_logits(path, *kernels, tokens, {.cache_type = cache_type}), tokens);
      std::cout << fmt::format(
          "{} weights, {} cache, {}: perplexity {:.3f} against {:.3f} ({:+.2f}%), same top token "
          "{:.1f}% of {}\n",
          type, type_name(cache_type), kernels->name, ours.perplexity, theirs.perplexity,
          100 * (ours.perplexity / theirs.perplexity - 1), 100 * agreement(ours, theirs),
          ours.top_tokens.size());
      EXPECT_NEAR(ours.perplexity / theirs.perplexity, 1, 0.01);
      if (type == "F16") {
        EXPECT_GE(agreement(ours, theirs), 0.99);
        EXPECT_LT(theirs.perplexity, 60) << "the conversion is wrong, for both engines alike";
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Types, PerplexityTest,
                         testing::Values("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0",
                                         "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL",
                                         "IQ4_XS", "MXFP4", "Q4_K_M"),
                         [](const auto& type) { return type.param; });

}  // namespace
}  // namespace dyno::test
