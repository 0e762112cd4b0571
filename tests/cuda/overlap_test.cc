// This test needs a real GPU, because emulated kernels never overlap.
#include "cuda/gpu_test.h"

namespace dyno::test {
namespace {

class GpuOverlapTest : public GpuTest {};

// The model is wide, so that a kernel is still running when the next one starts. With a timer, each
// operation waits for the one before.
TEST_F(GpuOverlapTest, OverlappingKernelsChangeNoLogit) {
  SyntheticModel wide = tiny_model("llama", "Q4_K_M");
  wide.shape = {"wide", "llama", 2, 4096, 14336, 32, 8, 128, 4096, false};
  describe_synthetic(wide, /*with_vocabulary=*/false).write(folder / "model.gguf");
  const GgufModel model(folder / "model.gguf");
  const std::vector<int> tokens = random_tokens(400, 4096);
  const auto logits_with = [&](OperationTimer* timer) {
    const auto device = cuda::make_cuda_device(gpu, 8);
    Transformer transformer(model, *device, {.cache = {400}});
    device->set_timer(timer);
    std::vector<float> all;
    for (int first = 0, count = 200; first < std::ssize(tokens); first += count, count = 1) {
      const auto logits = transformer.forward(std::span(tokens).subspan(first, count), 1);
      all.insert(all.end(), logits.begin(), logits.end());
    }
    return all;
  };
  OperationTimer timer;
  EXPECT_EQ(relative_error(logits_with(nullptr), logits_with(&timer)), 0);
}

}  // namespace
}  // namespace dyno::test
