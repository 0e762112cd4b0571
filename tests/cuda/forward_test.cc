// Compares whole forward passes with the CPU engine on the reference kernels.
#include "compute/engine/cpu/cpu_device.h"
#include "cuda/gpu_test.h"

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
