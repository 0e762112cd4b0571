// These tests compare our engine with llama.cpp on the same files.
#include <cstring>

#include "model/quant/quantize.h"
#include "model/synthetic/random_weights.h"
#include "peer/peer_test.h"

namespace dyno::test {
namespace {

TEST_F(PeerTest, EveryWeightTypeDecodesAlike) {
  Random random(1);
  for (const TensorType type : kWeightTypes) {
    if (type == TensorType::kF32 || !is_gguf_type(type)) continue;  // ggml has no converter.
    if (!oracle::has_type(type)) continue;  // unpacker_test.cc has stored answers for these.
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

TEST_F(PeerTest, Qwen35AndGemma4GiveTheSameLogits) {
  for (const SyntheticModel& model : tiny_hybrid_models()) {
    SCOPED_TRACE(model.shape.name);
    const GgufWriter writer = describe_synthetic(model);
    expect_same_logits(writer, folder / "model.gguf");
    if (model.shape.experts == 0) continue;
    describe_adapter(GgufModel(writer, ""), 5).write(folder / "adapter.gguf");
    expect_same_logits(writer, folder / "model.gguf", folder / "adapter.gguf");
  }
}

// Files of NVFP4 and F8 weights have these.
TEST_F(PeerTest, ScaleTensorsGiveTheSameLogits) {
  GgufWriter writer = describe_synthetic(tiny_model("qwen35moe"));
  for (const char* stem : {"0.attn_qkv", "0.ssm_alpha", "1.ssm_out", "2.ffn_down_shexp", "3.attn_v",
                           "3.attn_output"}) {
    add_floats(writer, fmt::format("blk.{}.scale", stem), {1}, {1.7F});
    add_floats(writer, fmt::format("blk.{}.input_scale", stem), {1}, {9});
  }
  for (const char* stem : {"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"}) {
    add_floats(writer, fmt::format("blk.1.{}.scale", stem), {6}, {2, 0.5F, 1, 1.5F, 0.7F, 1.2F});
  }
  expect_same_logits(writer, folder / "model.gguf");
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
