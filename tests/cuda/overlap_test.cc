// These tests need a real GPU, because emulated kernels never overlap.
#include "cuda/gpu_test.h"

namespace dyno::test {
namespace {

// The models are wide, so that a kernel is still running when the next one starts.
class GpuOverlapTest : public GpuTest {
 protected:
  void expect_serial_logits(const SyntheticModel& wide, TensorType cache) {
    const GgufModel model(written(describe_synthetic(wide, /*with_vocabulary=*/false)));
    const std::vector<int> tokens = random_tokens(400, wide.shape.vocabulary);
    const auto logits_on = [&](const cuda::GpuFacts& facts) {
      const auto device = cuda::make_cuda_device(facts, 8);
      Transformer transformer(model, *device, {.cache = {400, cache}});
      std::vector<float> all;
      for (int first = 0, count = 200; first < std::ssize(tokens); first += count, count = 1) {
        const auto logits = transformer.forward(std::span(tokens).subspan(first, count), 1);
        all.insert(all.end(), logits.begin(), logits.end());
      }
      return all;
    };
    cuda::GpuFacts serial = gpu;
    serial.is_serial = true;
    EXPECT_EQ(relative_error(logits_on(gpu), logits_on(serial)), 0);
  }
};

TEST_F(GpuOverlapTest, ChangesNoLogitOfADenseModel) {
  SyntheticModel wide = tiny_model("llama", "Q4_K_M");
  wide.shape = {"wide", "llama", 2, 4096, 14336, 32, 8, 128, 4096, false};
  expect_serial_logits(wide, TensorType::kF16);
}

TEST_F(GpuOverlapTest, ChangesNoLogitOfAHybridModelWithExperts) {
  SyntheticModel wide = tiny_model("qwen35moe", "Q4_K_M");
  wide.shape.hidden = 4096;
  wide.shape.expert_feed_forward = 2048;
  expect_serial_logits(wide, TensorType::kQ8_0);
}

}  // namespace
}  // namespace dyno::test
