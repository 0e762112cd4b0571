// Four-bit rounding turns any difference between two engines into different noise, so this test
// compares how much noise each has, and not their logits.
#include <iostream>

#include "compute/engine/tokenizer/tokenizer.h"
#include "peer/peer_test.h"

namespace dyno::test {
namespace {

TEST_F(RealModelTest, AFourBitCacheCostsNoMoreAccuracyThanInLlamaCpp) {
  const Path path = real_model("F32");
  const GgufModel model(path);
  std::vector<int> tokens = Tokenizer(model.metadata()).encode(prose());
  tokens.resize(128);
  const std::vector<float> exact = oracle::logits(path, tokens);
  const double theirs = relative_error(
      oracle::logits(path, tokens, oracle::Kernels::kFastest, {}, TensorType::kQ4_0), exact);
  for (const KernelSet* kernels : available_kernel_sets()) {
    if (kernels == &kReferenceKernels) continue;  // It is too slow, and tests/compute covers it.
    const double ours = relative_error(
        all_logits(path, *kernels, tokens, {.threads = 1, .cache_type = TensorType::kQ4_0}), exact);
    std::cout << fmt::format("{}: error {:.4f} against {:.4f}\n", kernels->name, ours, theirs);
    EXPECT_LT(ours, 1.2 * theirs) << kernels->name;
  }
}

}  // namespace
}  // namespace dyno::test
