#include "compute/engine/cpu/cpu_device.h"
#include "support/support.h"

namespace dyno::test {
namespace {

using LoraTest = KernelTest;

// Returns the weights with the LoRA update added in.
std::vector<float> merged(std::vector<float> weights, const LowRankUpdate& update, int columns) {
  for (size_t index = 0; index < weights.size(); ++index) {
    for (int rank = 0; rank < update.rank; ++rank) {
      weights[index] += update.scale * update.lora_b[index / columns * update.rank + rank] *
                        update.lora_a[rank * columns + index % columns];
    }
  }
  return weights;
}

TEST_P(LoraTest, EqualsTheMatmulWithMergedWeights) {
  constexpr int kRows = 77;
  constexpr int kColumns = 53;
  const auto device = make_cpu_device(kernels(), 3, {});
  const auto matmul = [&](const std::vector<float>& weights, const LowRankUpdate* update,
                          const std::vector<float>& inputs) {
    const Tensor tensor{.name = "",
                        .shape = {kColumns, kRows, 1, 1},
                        .memory = reinterpret_cast<const uint8_t*>(weights.data())};
    const int tokens = static_cast<int>(inputs.size()) / kColumns;
    std::vector<float> outputs(static_cast<size_t>(tokens) * kRows, 1);
    const Projection projection[] = {
        {device->upload(tensor, update), nullptr, outputs.data(), true}};
    device->project({inputs.data(), tokens}, projection, nullptr);
    return outputs;
  };
  const std::vector<float> weights = random_floats(kRows * kColumns, random);
  for (const int rank : {1, 2, 7, 8, 16}) {
    const LowRankUpdate update{rank, 0.5F, random_floats(rank * kColumns, random),
                               random_floats(rank * kRows, random)};
    for (const int tokens : {1, 5, 130}) {
      const std::vector<float> inputs = random_floats(tokens * kColumns, random);
      EXPECT_LT(relative_error(matmul(weights, &update, inputs),
                               matmul(merged(weights, update, kColumns), nullptr, inputs)),
                1e-5)
          << "rank " << rank << ", " << tokens << " tokens";
    }
  }
}

TEST_P(LoraTest, ReachesEveryMatrixOfAQuantizedModel) {
  const TemporaryFolder folder;
  const std::vector<int> tokens = random_tokens(10, 301);
  describe_synthetic(tiny_model("llama", "Q4_K_M")).write(folder / "model.gguf");
  describe_adapter(GgufModel(folder / "model.gguf"), 3).write(folder / "adapter.gguf");
  const ForwardSettings adapted{.adapter = folder / "adapter.gguf"};
  const std::vector<float> logits = all_logits(folder / "model.gguf", kernels(), tokens, adapted);
  EXPECT_LT(
      relative_error(logits, all_logits(folder / "model.gguf", kReferenceKernels, tokens, adapted)),
      0.04);
  EXPECT_GT(relative_error(logits, all_logits(folder / "model.gguf", kernels(), tokens)), 0.3);
}

DYNO_ON_EVERY_SET(LoraTest);

TEST(LoraAdapterTest, RefusesWhatDoesNotFitTheModel) {
  const TemporaryFolder folder;
  const GgufModel model(describe_synthetic(tiny_model("llama")), "");
  const auto refusal = [&](const GgufWriter& writer) {
    writer.write(folder / "adapter.gguf");
    return failure_of([&] { LoraAdapter(folder / "adapter.gguf", model); });
  };
  const auto adapter_of = [](const SyntheticModel& other) {
    return describe_adapter(GgufModel(describe_synthetic(other), ""), 2);
  };
  EXPECT_THAT(refusal(describe_synthetic(tiny_model("llama"))), HasSubstr("not a LoRA adapter"));
  EXPECT_THAT(refusal(adapter_of(tiny_model("qwen3"))), HasSubstr("adapts a qwen3 model"));
  SyntheticModel other = tiny_model("llama");
  other.shape.layers = 3;
  EXPECT_THAT(refusal(adapter_of(other)), HasSubstr("blk.2.attn_q.weight is not in this one"));
  other.shape.feed_forward = 64;
  EXPECT_THAT(refusal(adapter_of(other)), HasSubstr("ffn_gate.weight has another shape"));
  GgufWriter half = adapter_of(tiny_model("llama"));
  half.add_tensor("extra.weight.lora_a", TensorType::kF32, {4, 2}, [](int64_t, uint8_t*) {});
  EXPECT_THAT(refusal(half), HasSubstr("only half of the pair"));
}

}  // namespace
}  // namespace dyno::test
