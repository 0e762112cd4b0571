// Compares whole forward passes with the CPU engine on the reference kernels.
#include "compute/engine/cpu/cpu_device.h"
#include "compute/kernels/instruction_sets.h"
#include "cuda/gpu_test.h"
#include "model/arch/tensor_list.h"

namespace dyno::test {
namespace {

// Queries and the softmax's weights are rounded to half precision in every layer.
constexpr double kHalfRounding = 4e-3;
constexpr double kByteRounding = 0.05;

// Runs a prompt, keeping the logits of its last two tokens, and then decodes one token at a time.
std::vector<float> prompt_and_steps(const Path& path, Device& device, int prompt_tokens,
                                    const TransformerOptions& options) {
  const GgufModel model(path);
  Transformer transformer(model, device, options);
  const std::vector<int> tokens = random_tokens(options.cache.context, transformer.vocabulary());
  std::vector<float> all;
  for (int first = 0, count = prompt_tokens; first < std::ssize(tokens);
       first += count, count = 1) {
    const auto logits =
        transformer.forward(std::span(tokens).subspan(first, count), std::min(count, 2));
    all.insert(all.end(), logits.begin(), logits.end());
  }
  return all;
}

class GpuForwardTest : public GpuTest {
 protected:
  double error_of(const Path& path, int prompt_tokens, const TransformerOptions& options) {
    return relative_error(
        prompt_and_steps(path, *cuda::make_cuda_device(gpu, 2), prompt_tokens, options),
        prompt_and_steps(path, *make_cpu_device(kReferenceKernels, 1, {}), prompt_tokens, options));
  }
};

TEST_F(GpuForwardTest, MatchesTheReferenceOnEveryArchitecture) {
  for (const char* architecture : {"llama", "qwen2", "qwen3", "qwen3moe", "gemma3", "gpt-oss"}) {
    EXPECT_LT(error_of(small_model(architecture), 10, {.cache = {12}}), kHalfRounding)
        << architecture;
  }
}

TEST_F(GpuForwardTest, MatchesTheReferenceOnHybridModels) {
  for (const SyntheticModel& model : tiny_hybrid_models()) {
    EXPECT_LT(error_of(written(describe_synthetic(narrowed(model))), 9, {.cache = {12}}),
              kHalfRounding)
        << model.shape.name;
  }
}

// With integer weights, several kernels go on to quantize their outputs for the next.
TEST_F(GpuForwardTest, RunsQuantizedHybridModels) {
  for (const char* architecture : {"gemma4", "qwen35"}) {
    const Path path = small_model(architecture, "Q8_0");
    const auto logits_of = [&](const KernelSet& kernels) {
      return prompt_and_steps(path, *make_cpu_device(kernels, 1, {}), 5, {.cache = {7}});
    };
    // The CPU's SIMD kernels quantize activations too, which shows how much these models mind.
    const double cpu_error =
        relative_error(logits_of(selected_kernel_set()), logits_of(kReferenceKernels));
    EXPECT_LT(error_of(path, 5, {.cache = {7}}), std::max(kByteRounding, 1.5 * cpu_error))
        << architecture;
  }
}

TEST_F(GpuForwardTest, GatesAttentionOverQuantizedCaches) {
  for (const TensorType cache : {TensorType::kQ8_0, TensorType::kQ4_0}) {
    EXPECT_LT(error_of(small_model("qwen35"), 5, {.cache = {7, cache}}), kHalfRounding)
        << type_name(cache);
  }
}

// The first prompt is long enough for cuBLASLt.
TEST_F(GpuForwardTest, ReadsFusedMatricesAndScales) {
  const SyntheticModel model = narrowed(tiny_model("qwen35moe"));
  GgufWriter writer = fused_copy(model, GgufModel(small_model("qwen35moe")),
                                 {std::begin(kFusedRoles), std::end(kFusedRoles)});
  add_floats(writer, "blk.0.ssm_out.scale", {1}, {1.7F});
  add_floats(writer, "blk.1.ffn_down_exps.scale", {6}, {2, 0.5F, 1, 1.5F, 0.7F, 1.2F});
  EXPECT_LT(error_of(written(writer), 9, {.cache = {10}}), kHalfRounding);
}

// A few tokens at depth, as in speculative decoding, take the narrow and then the wide kernel.
TEST_F(GpuForwardTest, SplitsTheCacheForAFewTokens) {
  SyntheticModel narrow = tiny_model("llama");
  narrow.shape = {"narrow", "llama", 1, 32, 32, 2, 1, 32, kVocabulary, false};
  const GgufModel model(written(describe_synthetic(narrow, /*with_vocabulary=*/false)));
  const auto last_logits = [&](Device& device) {
    Transformer transformer(model, device, {.cache = {300}});
    transformer.forward(random_tokens(253, kVocabulary), 0);
    std::vector<float> all;
    for (const int tokens : {5, 11}) {
      const auto logits = transformer.forward(random_tokens(tokens, kVocabulary), tokens);
      all.insert(all.end(), logits.begin(), logits.end());
    }
    return all;
  };
  EXPECT_LT(relative_error(last_logits(*cuda::make_cuda_device(gpu, 1)),
                           last_logits(*make_cpu_device(kReferenceKernels, 1, {}))),
            kHalfRounding);
}

// The steps repeat their launches, and the order of the sequences changes under them.
TEST_F(GpuForwardTest, KeepsTheRecurrentStatesOfSequencesApart) {
  const GgufModel model(small_model("qwen35"));
  const auto all_logits = [&](Device& device) {
    Transformer transformer(model, device, {.cache = {16, TensorType::kF16, 3}});
    transformer.forward(random_tokens(8, kVocabulary), 0, 1);
    std::vector<float> all;
    for (const auto& sequences : {std::vector{1, 0}, {1, 2}, {0, 1}}) {
      const auto logits = transformer.step(std::vector{3, 7}, sequences);
      all.insert(all.end(), logits.begin(), logits.end());
    }
    return all;
  };
  EXPECT_LT(relative_error(all_logits(*cuda::make_cuda_device(gpu, 1)),
                           all_logits(*make_cpu_device(kReferenceKernels, 1, {}))),
            kHalfRounding);
}

TEST_F(GpuForwardTest, RunsMixedWeightTypesOnABfloatCache) {
  EXPECT_LT(error_of(small_model("llama", "Q4_K_M"), 20,
                     {.cache = {21, TensorType::kBF16}, .batch_tokens = 17}),
            kByteRounding);
}

TEST_F(GpuForwardTest, AppliesAnAdapterToEveryMatrixAndExpert) {
  const Path path = small_model("gpt-oss");
  const GgufModel model(path);
  describe_adapter(model, 3).write(folder / "adapter.gguf");
  const LoraAdapter adapter(folder / "adapter.gguf", model);
  EXPECT_LT(error_of(path, 9, {.cache = {10}, .adapter = &adapter}), kHalfRounding);
}

// One sequence crosses into a new page, and one is long enough for split-KV.
TEST_F(GpuForwardTest, DecodesSequencesOfDifferentLengthsTogether) {
  SyntheticModel narrow = tiny_model("gpt-oss");
  narrow.shape = {"narrow", "gpt-oss", 2, 32, 0, 1, 1, 16, kVocabulary, false};
  narrow.shape.sliding_window = 20;
  narrow.shape.experts = 2;
  narrow.shape.active_experts = 1;
  narrow.shape.expert_feed_forward = 32;
  describe_synthetic(narrow, /*with_vocabulary=*/false).write(folder / "model.gguf");
  const GgufModel model(folder / "model.gguf");
  const auto last_logits = [&](Device& device) {
    Transformer transformer(model, device,
                            {.cache = {300, TensorType::kF16, 4}, .batch_tokens = 64});
    const std::vector<int> sequences{3, 0, 2};
    transformer.forward(random_tokens(258, kVocabulary), 0, 3);
    transformer.forward(random_tokens(62, kVocabulary), 0, 2);
    std::span<const float> logits;
    for (int step = 0; step < 4; ++step) {
      logits = transformer.step(std::vector{step, 7, 9 + step}, sequences);
    }
    return std::vector(logits.begin(), logits.end());
  };
  EXPECT_LT(relative_error(last_logits(*cuda::make_cuda_device(gpu, 1)),
                           last_logits(*make_cpu_device(kReferenceKernels, 1, {}))),
            kHalfRounding);
}

}  // namespace
}  // namespace dyno::test
