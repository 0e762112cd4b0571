// These tests cover what Qwen3.5 and Gemma 4 add to the forward pass. tests/peer checks their
// logits against llama.cpp's.
#include "base/os/system.h"
#include "compute/engine/cpu/cpu_device.h"
#include "model/arch/tensor_list.h"
#include "support/support.h"

namespace dyno::test {
namespace {

// Summing in another order now and then tips a key or value to the next half-precision number.
constexpr double kHybridRounding = architecture_name() == "aarch64" ? kHalfTolerance : 1e-3;
constexpr size_t kTinyVocabulary = 301;

class HybridModelTest : public KernelTest {
 protected:
  Path written(const GgufWriter& writer, const char* name = "model.gguf") {
    writer.write(folder / name);
    return folder / name;
  }

  TemporaryFolder folder;
};

TEST_P(HybridModelTest, GivesTheSameLogitsHoweverTheWorkIsDivided) {
  const std::vector<int> tokens = random_tokens(21, kTinyVocabulary);
  for (const SyntheticModel& model : tiny_hybrid_models()) {
    SCOPED_TRACE(model.shape.name);
    const Path path = written(describe_synthetic(model));
    const std::vector<float> expected = all_logits(path, kReferenceKernels, tokens);
    EXPECT_LT(
        relative_error(all_logits(path, kernels(), tokens, {.threads = 3, .batch_tokens = 10}),
                       expected),
        kHybridRounding);
    // With few logits wanted, the layers that share a cache skip the other tokens.
    const GgufModel file(path);
    const auto device = make_cpu_device(kernels(), 2, {});
    Transformer transformer(file, *device, {.cache = {21}, .batch_tokens = 12});
    EXPECT_LT(relative_error(transformer.forward(tokens, 2),
                             std::span(expected).last(2 * kTinyVocabulary)),
              kHybridRounding);
  }
}

TEST_P(HybridModelTest, EachSequenceKeepsItsOwnState) {
  const std::vector<int> first = random_tokens(7, kTinyVocabulary);
  const std::vector<int> second{first[6], first[2]};
  for (const SyntheticModel& model : tiny_hybrid_models()) {
    const Path path = written(describe_synthetic(model));
    const GgufModel file(path);
    const auto device = make_cpu_device(kernels(), 3, {});
    Transformer transformer(file, *device, {.cache = {8, TensorType::kF16, 3}});
    transformer.forward(std::span(first).first(5), 0, 2);
    const std::vector<int> sequences{2, 0};
    transformer.step(std::vector{first[5], second[0]}, sequences);
    const auto together = transformer.step(std::vector{first[6], second[1]}, sequences);
    for (const auto& [text, actual] : {std::pair{first, together.first(kTinyVocabulary)},
                                       {second, together.last(kTinyVocabulary)}}) {
      const std::vector<float> alone = all_logits(path, kernels(), text);
      EXPECT_LT(relative_error(actual, std::span(alone).last(kTinyVocabulary)), kHybridRounding)
          << model.shape.name;
    }
  }
}

TEST_P(HybridModelTest, ARecurrentStateRewindsOnlyToItsCheckpointOrItsStart) {
  const Path path = written(describe_synthetic(tiny_model("qwen35")));
  const std::vector<int> tokens = random_tokens(6, kTinyVocabulary);
  const std::vector<float> expected = all_logits(path, kernels(), tokens);
  const GgufModel file(path);
  const auto device = make_cpu_device(kernels(), 2, {});
  Transformer transformer(file, *device, {.cache = {8}});
  const auto expect_rewind = [&](int wanted, int reached) {
    transformer.rewind(wanted);
    ASSERT_EQ(transformer.position(), reached);
    EXPECT_LT(relative_error(transformer.forward(std::span(tokens).subspan(reached)),
                             std::span(expected).last(kTinyVocabulary)),
              kHybridRounding);
  };
  transformer.forward(std::span(tokens).first(3), 0);
  transformer.checkpoint();
  expect_rewind(3, 3);
  expect_rewind(3, 3);
  expect_rewind(5, 3);
  expect_rewind(2, 0);
  expect_rewind(4, 0);  // The checkpoint was of a text that has since been forgotten.
}

TEST_P(HybridModelTest, FusedTensorsAndDraftLayersChangeNothing) {
  SyntheticModel model = tiny_model("qwen35moe");
  const std::vector<int> tokens = random_tokens(3, kTinyVocabulary);
  const Path plain = written(describe_synthetic(model), "plain.gguf");
  const std::vector<float> expected = all_logits(plain, kernels(), tokens);
  model.shape.layers += 1;
  model.keys.push_back({"nextn_predict_layers", 1});
  GgufWriter writer =
      fused_copy(model, GgufModel(plain), {std::begin(kFusedRoles), std::end(kFusedRoles)});
  add_floats(writer, "blk.4.nextn.enorm.weight", {2}, {1, 2});
  const Path fused = written(writer);
  ASSERT_EQ(GgufModel(fused).find("blk.0.attn_gate.weight"), nullptr);
  EXPECT_LT(relative_error(all_logits(fused, kernels(), tokens), expected), kHybridRounding);
}

DYNO_ON_EVERY_SET(HybridModelTest);

TEST(HybridAdapterTest, NamesATensorThatItCannotAdapt) {
  const TemporaryFolder folder;
  describe_synthetic(tiny_model("qwen35")).write(folder / "model.gguf");
  const GgufModel model(folder / "model.gguf");
  GgufWriter adapter = describe_adapter(model, 1);
  const int64_t channels = model.require("blk.1.ssm_conv1d.weight").shape[1];
  add_floats(adapter, "blk.1.ssm_conv1d.weight.lora_a", {4, 1}, std::vector<float>(4));
  add_floats(adapter, "blk.1.ssm_conv1d.weight.lora_b", {1, channels},
             std::vector<float>(channels));
  adapter.write(folder / "adapter.gguf");
  EXPECT_THAT(failure_of<Unavailable>([&] {
                all_logits(model.path(), kReferenceKernels, std::vector{1},
                           {.adapter = folder / "adapter.gguf"});
              }),
              HasSubstr("LoRA to blk.1.ssm_conv1d"));
}

}  // namespace
}  // namespace dyno::test
