#include "model/arch/family.h"
#include "model/cost/cost.h"
#include "peer/peer_test.h"
#include "support/odd_models.h"

namespace dyno::test {
namespace {

TEST_F(PeerTest, TheCacheIsWithinTwoPercentOfWhatLlamaCppAllocates) {
  const TemporaryFolder models;
  for (const std::string architecture : {"llama", "qwen3", "qwen35", "gemma3", "gemma4", "gpt-oss",
                                         "lfm2", "deepseek2", "qwen3next"}) {
    const Path path = models / (architecture + ".gguf");
    if (family_of(architecture).coverage < SpecCoverage::kForwardPass) {
      describe_odd_model(architecture).write(path);
    } else {
      describe_synthetic(tiny_model(architecture)).write(path);
    }
    const CostModel cost(GgufModel(path), TensorType::kF16);
    for (const int context : {1100, 32768}) {
      EXPECT_NEAR(
          static_cast<double>(cost.cache_bytes(context)) / oracle::cache_bytes(path, context), 1,
          0.02)
          << architecture << " at " << context;
    }
  }
}

}  // namespace
}  // namespace dyno::test
