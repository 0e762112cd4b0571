#include "model/arch/engine_support.h"

#include "support/support.h"

namespace dyno::test {
namespace {

std::string refusal_by(EngineDevice device, const GgufWriter& writer) {
  return failure_of<Unavailable>([&] { require_engine_support(GgufModel(writer, ""), device); });
}

GgufWriter llama_with(const char* tensor, TensorType type) {
  GgufWriter writer = describe_synthetic(tiny_model("llama"));
  writer.add_tensor(tensor, type, {256}, {});
  return writer;
}

TEST(EngineSupportTest, RefusesWhatTheEngineWouldNotRead) {
  EXPECT_EQ(refusal_by(EngineDevice::kCpu, llama_with("blk.1.attn_q.bias", TensorType::kF32)),
            "nothing was thrown");
  for (const char* tensor : {"v.patch_embd.weight", "blk.0.attn_q_norm.weight",
                             "blk.0.ffn_up.scale", "blk.2.attn_norm.weight"}) {
    EXPECT_THAT(refusal_by(EngineDevice::kCpu, llama_with(tensor, TensorType::kF32)),
                HasSubstr(tensor));
  }
  const TensorType foreign{15};
  EXPECT_THAT(refusal_by(EngineDevice::kCpu, llama_with("blk.1.attn_q.bias", foreign)),
              HasSubstr("Q8_K"));
  GgufWriter stretched = describe_synthetic(tiny_model("llama"));
  stretched.set_text("llama.rope.scaling.type", "longrope");
  EXPECT_THAT(refusal_by(EngineDevice::kCpu, stretched), HasSubstr("longrope"));
}

TEST(EngineSupportTest, NamesAKindOfLayerThatTheForwardPassLacks) {
  for (const auto& [key, feature] :
       {std::pair{"llama.attention.key_length_mla", "latent attention"},
        {"llama.attention.shared_kv_layers", "shared KV caches"}}) {
    GgufWriter writer = describe_synthetic(tiny_model("llama"));
    writer.set_integer(key, 2);
    EXPECT_THAT(refusal_by(EngineDevice::kCpu, writer), HasSubstr(feature));
  }
}

TEST(EngineSupportTest, NamesAKeyOrASizeThatWouldChangeTheAnswer) {
  const auto refusal = [](const char* architecture, const HeaderKey& key) {
    SyntheticModel model = tiny_model(architecture);
    model.keys.push_back(key);
    return refusal_by(EngineDevice::kCpu, describe_synthetic(model));
  };
  for (const HeaderKey& key : HeaderKeys{{"rope.dimension_sections", std::vector{3, 3, 1, 1}},
                                         {"attention.causal", false},
                                         {"expert_group_count", 2},
                                         {"expert_used_count", std::vector{2, 2, 1, 2}}}) {
    EXPECT_THAT(refusal("qwen35moe", key), HasSubstr(key.name));
  }
  EXPECT_THAT(refusal("qwen35", {"ssm.group_count", 4}), HasSubstr("delta nets of these sizes"));
  EXPECT_THAT(refusal("gemma4", {"attention.shared_kv_layers", 2}), HasSubstr("shared KV caches"));
  GgufWriter rotated = describe_synthetic(tiny_model("qwen35"));
  rotated.set_integer("prism.hadamard.version", 1);
  EXPECT_THAT(refusal_by(EngineDevice::kCpu, rotated), HasSubstr("prism.hadamard"));
}

TEST(EngineSupportTest, CudaRunsWhatTheCpuDoesExceptForLargerHeads) {
  for (const SyntheticModel& model : tiny_hybrid_models("IQ4_NL")) {
    EXPECT_EQ(refusal_by(EngineDevice::kCuda, describe_synthetic(model)), "nothing was thrown");
  }
  SyntheticModel wide = tiny_model("llama");
  wide.shape.head_size = 640;
  EXPECT_EQ(refusal_by(EngineDevice::kCpu, describe_synthetic(wide)), "nothing was thrown");
  EXPECT_THAT(refusal_by(EngineDevice::kCuda, describe_synthetic(wide)), HasSubstr("up to 512"));
}

}  // namespace
}  // namespace dyno::test
