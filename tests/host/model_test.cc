#include <cmath>
#include <cstring>
#include <numeric>

#include "compute/engine/tokenizer/tokenizer.h"
#include "model/cost/cost.h"
#include "model/quant/half.h"
#include "model/quant/quantize.h"
#include "model/synthetic/random_weights.h"
#include "support/support.h"

namespace dyno::test {
namespace {

void add_filled(GgufWriter& writer, const std::string& name, uint8_t fill) {
  writer.add_tensor(name, TensorType::kQ8_0, {32, 3}, [fill](int64_t weights, uint8_t* stored) {
    std::memset(stored, fill, stored_bytes(TensorType::kQ8_0, weights));
  });
}

class GgufTest : public testing::Test {
 protected:
  std::string small_file() {
    GgufWriter writer;
    writer.set_text("name", "é");
    writer.set_integer("negative", -5, ValueType::kInt16);
    writer.set_floats("floats", std::vector{0.5F, 2.0F});
    writer.set_texts("texts", std::vector<std::string>{"a", "", "bc"});
    add_filled(writer, "first", 1);
    add_filled(writer, "second", 2);
    writer.write(folder / "small.gguf");
    return read_file(folder / "small.gguf").value();
  }

  Path write_shard(int number, int claimed_number) {
    GgufWriter writer;
    if (number == 0) writer.set_text("general.architecture", "llama");
    writer.set_integer("split.no", claimed_number, ValueType::kUint16);
    writer.set_integer("split.count", 3, ValueType::kUint16);
    writer.set_integer("split.tensors.count", 2, ValueType::kInt32);
    if (number > 0) add_filled(writer, std::to_string(number), number);  // The first is a stub.
    Path path = folder / fmt::format("m.v1-{:05}-of-00003.gguf", number + 1);
    writer.write(path);
    return path;
  }

  static std::string refusal(const std::string& content) {
    return failure_of([&] { parse_gguf(content, std::ssize(content), "file"); });
  }

  TemporaryFolder folder;
};

TEST_F(GgufTest, ReadsWhatWasWrittenAsVersionTwoOrThree) {
  std::string content = small_file();
  for (const char version : {2, 3}) {
    content[4] = version;
    const GgufModel model(folder.write("copy.gguf", content));
    EXPECT_EQ(model.version(), version);
    EXPECT_EQ(model.metadata().text("name"), "é");
    EXPECT_EQ(model.metadata().integer("negative"), -5);
    EXPECT_THAT(model.metadata().numbers("floats"), ElementsAre(0.5, 2));
    EXPECT_THAT(model.metadata().texts("texts"), ElementsAre("a", "", "bc"));
    EXPECT_THAT(failure_of([&] { model.metadata().integer("name"); }),
                HasSubstr("should be a number"));
    const Tensor& second = *model.find("second");
    EXPECT_EQ(second.file->bytes().substr(second.offset, second.bytes), std::string(102, 2));
  }
  content[4] = 4;
  EXPECT_THAT(refusal(content), HasSubstr("version 4"));
}

TEST_F(GgufTest, CallsEveryCutFileTruncated) {
  const std::string content = small_file();
  const size_t last_padding = 128 - 102;
  for (size_t size = 1; size < content.size() - last_padding; ++size) {
    ASSERT_THAT(refusal(content.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST_F(GgufTest, NeverTrustsADamagedHeader) {
  const std::string content = small_file();
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string damaged = content;
    for (int change = 0; change < 2; ++change) {
      damaged[random.below(260)] = static_cast<char>(random.next());
    }
    try {
      for (const Tensor& tensor : parse_gguf(damaged, std::ssize(damaged), "file").tensors) {
        ASSERT_GE(tensor.bytes, 0);
        ASSERT_LE(tensor.offset + tensor.bytes, std::ssize(damaged));
      }
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 2500);
  EXPECT_THAT(refusal(std::string(content).replace(8, 3, "\xff\xff\xff")), HasSubstr("1,000,000"));
}

TEST_F(GgufTest, OpensASplitModelFromAnyShardAndNamesAMissingOne) {
  const std::vector<Path> shards{write_shard(0, 0), write_shard(1, 1), write_shard(2, 2)};
  std::filesystem::create_symlink(shards[1], folder / "link.gguf");
  for (const Path& path : {shards[0], shards[1], shards[2], folder / "link.gguf"}) {
    const GgufModel model(path);
    EXPECT_EQ(model.path().filename(), shards[0].filename());
    EXPECT_EQ(model.metadata().text("general.architecture"), "llama");
    EXPECT_EQ(model.weight_bytes(), 204);
    EXPECT_EQ(model.find("2")->file->bytes()[model.find("2")->offset], 2);
  }
  EXPECT_EQ(model_name_of(shards[2]), "m.v1");
  write_shard(1, 2);
  EXPECT_THAT(failure_of([&] { GgufModel{shards[0]}; }), HasSubstr("is not shard 2 of 3"));
  std::filesystem::remove(shards[1]);
  EXPECT_THAT(failure_of([&] { GgufModel{shards[2]}; }),
              HasSubstr("shard 2 of 3 is missing: " + shards[1].string()));
}

TEST(HalfTest, RoundTripsEveryNumberAndRoundsTiesToEven) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    if (!std::isnan(half_to_float(bits))) {
      ASSERT_EQ(float_to_half(half_to_float(bits)), bits);
    }
  }
  EXPECT_EQ(half_to_float(0xc100), -2.5F);
  EXPECT_EQ(half_to_float(float_to_half(2049)), 2048);
  EXPECT_EQ(half_to_float(float_to_half(2051)), 2052);
  EXPECT_EQ(bfloat_to_float(float_to_bfloat(257)), 256);
  EXPECT_TRUE(std::isinf(half_to_float(float_to_half(1e6F))));
}

TEST(SyntheticTest, WeightsAreCentredAndOfTheAskedSize) {
  Random random(1);
  for (const TensorType type : kWeightTypes) {
    std::vector<float> values(1 << 18);
    const Bytes stored(stored_bytes(type, std::ssize(values)));
    fill_random_weights(type, std::ssize(values), 0.02F, random, stored.data());
    dequantize(type, stored.data(), values);
    const auto count = static_cast<double>(values.size());
    EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0) / count, 0, 0.001)
        << type_name(type);
    EXPECT_NEAR(
        std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / count),
        0.022, 0.01)
        << type_name(type);
  }
}

TEST(SyntheticTest, ReadsNamesInAnyLetterCase) {
  EXPECT_EQ(parse_synthetic("SYNTHETIC:llama-3.2-1b:q4_k:Layers=2").name(),
            "synthetic:Llama-3.2-1B:Q4_K_M:layers=2");
  EXPECT_EQ(parse_synthetic("gpt-oss-20b:layers=24").name(), "synthetic:gpt-oss-20b:MXFP4");
  for (const auto& [text, advice] : {std::pair{"llama", "Llama-3.2-1B"},
                                     {"Qwen3-4B:q9", "Q4_K_M"},
                                     {"Qwen3-4B:layers=0", "from 1 to"},
                                     {"Gemma-3-1B:layers=5", "from 6 to"},
                                     {"Qwen3-4B:f16:f32", "too many"}}) {
    const std::string name = text;
    EXPECT_THAT(failure_of<UsageError>([&] { parse_synthetic(name); }), HasSubstr(advice));
  }
}

TEST(SyntheticTest, HasThePublishedParameterCounts) {
  for (const auto& [name, billions] : {std::pair{"Llama-2-7B", 6.738},
                                       {"Llama-3.2-1B", 1.236},
                                       {"Llama-3.1-8B", 8.030},
                                       {"Qwen2.5-0.5B", 0.494},
                                       {"Qwen3-0.6B", 0.596},
                                       {"Qwen3-4B", 4.022},
                                       {"Qwen3-8B", 8.191},
                                       {"Qwen3-30B-A3B", 30.532},
                                       {"Gemma-3-1B", 1.000},
                                       {"Gemma-3-4B", 3.880},
                                       {"gpt-oss-20b", 20.915},
                                       {"gpt-oss-120b", 116.829},
                                       {"SmolLM2-135M", 0.135},
                                       {"OLMoE-1B-7B", 6.919},
                                       {"granite-3.1-1b-a400m", 1.335}}) {
    const GgufModel model(describe_synthetic(parse_synthetic(name), false), "");
    EXPECT_NEAR(static_cast<double>(model.parameters()) / 1e9, billions, 0.001) << name;
  }
}

TEST(SyntheticTest, NarrowModelsHoldSmallBlocksInsideQ4KM) {
  const GgufModel model(describe_synthetic(parse_synthetic("SmolLM2-135M"), false), "");
  EXPECT_EQ(model.find("blk.0.attn_q.weight")->type, TensorType::kQ5_0);
  EXPECT_EQ(model.find("blk.0.attn_v.weight")->type, TensorType::kQ8_0);
  EXPECT_EQ(model.find("blk.0.ffn_down.weight")->type, TensorType::kQ6_K);
  EXPECT_EQ(model.find("blk.3.ffn_down.weight")->type, TensorType::kQ4_K);
}

TEST(SyntheticTest, LowBitMixesGiveEachMatrixItsType) {
  using enum TensorType;
  for (const auto& [name, tensor, type] :
       {std::tuple{"Llama-3.1-8B:IQ2_S", "blk.9.ffn_up", kIQ2_XS},
        {"Llama-3.1-8B:IQ2_M", "blk.9.ffn_up", kIQ2_S},
        {"Llama-3.1-8B:IQ2_M", "blk.3.ffn_down", kIQ3_S},
        {"Llama-3.1-8B:IQ2_M", "blk.4.ffn_down", kIQ2_S},
        {"Llama-3.1-8B:IQ1_S", "blk.9.attn_v", kQ4_K},
        {"Llama-2-7B:IQ1_S", "blk.9.attn_v", kQ2_K},
        {"Llama-3.1-8B:IQ3_XXS", "output", kQ5_K},
        {"Llama-3.1-8B:pure-iq1_m", "output", kIQ1_M},
        {"SmolLM2-135M:IQ3_S", "blk.9.ffn_up", kIQ4_NL},
        {"SmolLM2-135M:TQ2_0", "blk.9.ffn_up", kQ4_0},
        {"SmolLM2-135M:Q2_0", "blk.9.ffn_up", kQ2_0},
        {"SmolLM2-135M:IQ2_XS", "token_embd", kQ8_0},
        {"Qwen3-30B-A3B:IQ3_S_MOE", "blk.0.ffn_down_exps", kIQ3_S},
        {"Qwen3-30B-A3B:IQ3_S_MOE", "blk.0.attn_v", kQ6_K},
        {"Qwen3-30B-A3B:UD-IQ4_XS", "blk.0.ffn_down_exps", kIQ4_XS},
        {"Qwen3-30B-A3B:UD-IQ4_XS", "blk.0.attn_q", kQ8_0}}) {
    const GgufModel model(describe_synthetic(parse_synthetic(name), false), "");
    EXPECT_EQ(model.require(fmt::format("{}.weight", tensor)).type, type) << name << " " << tensor;
  }
}

TEST(CostTest, CountsOnlyWhatATokenReads) {
  const auto cost_of = [](const char* name) {
    return CostModel(GgufModel(describe_synthetic(parse_synthetic(name), false), ""),
                     TensorType::kF16);
  };
  // Two bytes a parameter. The tied table is read as the head; an untied one is only looked up.
  const CostModel llama = cost_of("Llama-3.2-1B:F16");
  EXPECT_NEAR(llama.decode_step(1, 0).bytes, 2 * 1.236e9, 2e6);
  EXPECT_NEAR(cost_of("Qwen3-30B-A3B:F16").decode_step(1, 0).bytes, 2 * (3.353e9 - 151936.0 * 2048),
              3e7);
  EXPECT_EQ(llama.cache_bytes(8192), 8192 * 16 * 8 * 64 * 2 * 2);
  EXPECT_EQ(llama.decode_step(1, 8192).bytes - llama.decode_step(1, 0).bytes,
            llama.cache_bytes(8192));
  // A prompt reads the weights once, and runs the head and the last feed-forward for one token.
  EXPECT_NEAR(llama.forward(512, 0).bytes, llama.decode_step(1, 511).bytes, 1);
  const double once = 128256.0 * 2048 + 3.0 * 2048 * 8192;
  const double attention = 16.0 * 32 * 64 * 2 * (512.0 * 513 / 2);
  EXPECT_NEAR(
      llama.forward(512, 0).float_operations / (2 * (512 * (1.2358e9 - once) + once + attention)),
      1, 1e-3);
}

TEST(TokenizerTest, SentencePieceGivesBackItsText) {
  const GgufModel model(describe_synthetic(parse_synthetic("SmolLM2-135M")), "");
  const Tokenizer tokenizer(model.metadata());
  std::string decoded;
  for (const int token : tokenizer.encode("naïve  語\xff cat")) decoded += tokenizer.decode(token);
  EXPECT_EQ(decoded, " naïve  語\xff cat");
  EXPECT_THAT(tokenizer.encode("</s>"), ElementsAre(1, 2));
  EXPECT_TRUE(tokenizer.ends_generation(2));
  const GgufModel mute(describe_synthetic(tiny_model("llama"), false), "");
  EXPECT_THAT(failure_of<Unavailable>([&] { Tokenizer{mute.metadata()}; }),
              HasSubstr("no vocabulary"));
}

TEST(TokenizerTest, BytePairsMergeByRankWithinWords) {
  GgufWriter writer;
  writer.set_text("tokenizer.ggml.model", "gpt2");
  writer.set_text("tokenizer.ggml.pre", "qwen2");
  writer.set_texts("tokenizer.ggml.tokens",
                   std::vector<std::string>{"a", "b", "c", "Ġ", "ab", "bc", "Ġa", "cĠ", "ÿ"});
  writer.set_texts("tokenizer.ggml.merges", std::vector<std::string>{"c Ġ", "b c", "a b", "Ġ a"});
  const GgufModel model(writer, "");
  const Tokenizer tokenizer(model.metadata());
  EXPECT_THAT(tokenizer.encode("abc a\xff"), ElementsAre(0, 5, 6, 8));
  EXPECT_EQ(tokenizer.decode(6), " a");
}

}  // namespace
}  // namespace dyno::test
