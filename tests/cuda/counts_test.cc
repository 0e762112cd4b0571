// Counts what the runtime asks of each class of card, at the sizes of real models. The kernels do
// not run, and no count is a speed.
#include <algorithm>

#include "compute/engine/cuda/queue.h"
#include "cuda/emulation/blocks.h"
#include "cuda/emulation/machine.h"
#include "cuda/gpu_test.h"

namespace dyno::test {
namespace {

struct CardClass {
  const char* name;
  int capability;
  int multiprocessors;
};

constexpr CardClass kCardClasses[] = {{"RTX 3090", 86, 82},
                                      {"RTX 4090", 89, 128},
                                      {"H100", 90, 132},
                                      {"RTX 5090", 120, 170},
                                      {"DGX Spark", 121, 48}};

class CountsTest : public GpuTest {
 protected:
  ~CountsTest() override { emulated = {}; }

  std::unique_ptr<Device> device_of(const CardClass& card) {
    gpu.capability = card.capability;
    gpu.multiprocessors = card.multiprocessors;
    emulated.runs_kernels = false;
    return cuda::make_cuda_device(gpu, 1);
  }

  // Returns the blocks of the only launch of this kernel since the last call.
  int blocks_of(const void* entry) {
    std::erase_if(emulated.launches, [&](const auto& launch) { return launch.entry != entry; });
    EXPECT_EQ(emulated.launches.size(), 1);
    const cuda::Index grid = std::exchange(emulated.launches, {}).at(0).grid;
    return grid.x * grid.y * grid.z;
  }

  // The layers of all but the last kind in a model's pattern are counted with that one.
  size_t launches_in_a_step(SyntheticModel model, int layers) {
    model.shape.layers = layers;
    const GgufModel file(written(describe_synthetic(narrowed(model), /*with_vocabulary=*/false)));
    const auto device = device_of(kCardClasses[1]);
    Transformer transformer(file, *device, {.cache = {300}});
    transformer.forward(random_tokens(290, kVocabulary), 0);
    emulated.launches.clear();
    transformer.forward(std::vector{1}, 1);
    return emulated.launches.size();
  }

  cuda::emulation::Machine& emulated = cuda::emulation::machine;
};

TEST_F(CountsTest, ADecodeLayerAtDepthHasFewLaunches) {
  const auto launches_in = [&](const char* architecture, int layers) {
    const SyntheticModel model = tiny_model(architecture, "Q8_0");
    return launches_in_a_step(model, 2 * layers) - launches_in_a_step(model, layers);
  };
  EXPECT_EQ(launches_in("llama", 1), 9);
  EXPECT_EQ(launches_in("qwen3moe", 1), 11);
  // Three layers of Qwen3.5 in four have a delta net, and its experts have a shared one.
  EXPECT_EQ(launches_in("qwen35", 4), 4 * 9);
  EXPECT_EQ(launches_in("qwen35moe", 4), 4 * 13);
}

TEST_F(CountsTest, AFewTokensAtDepthFillEveryCard) {
  for (const CardClass& card : kCardClasses) {
    const auto device = device_of(card);
    Cache* cache = device->create_cache({8, 128, 64});  // No kernel runs, so one page will do.
    float* rows = device->allocate(1);
    for (const int tokens : {1, 2, 4, 5, 16, 64}) {
      const SequenceRun runs[] = {{tokens, 8000}};
      device->attend({rows, rows, rows, rows, runs, 32}, *cache, nullptr);
      device->finish();
      const int blocks = blocks_of(cuda::attention_kernel({.padded_size = 128}, tokens <= 4).entry);
      EXPECT_GE(blocks, card.multiprocessors) << card.name << " " << tokens;
    }
  }
}

TEST_F(CountsTest, EveryAttentionKernelHasEightWarpsOnTheSmallestSm) {
  cuda::Queue queue(gpu);
  for (const int size : {64, 128, 256, 512}) {
    for (const bool is_narrow : {false, true}) {
      const auto kernel = cuda::attention_kernel({.padded_size = size}, is_narrow);
      EXPECT_EQ(queue.resident_blocks(kernel) * kernel.threads, 256 * gpu.multiprocessors) << size;
    }
  }
}

TEST_F(CountsTest, AShortPromptFillsEveryCardWithoutExpandingWeights) {
  const std::vector<uint8_t> zeros(
      static_cast<size_t>(stored_bytes(TensorType::kQ4_0, 4096 * 1024)));
  const auto kernel =
      cuda::tile_kernel({cuda::Codes::kBits4, cuda::Scales::kHalf}, cuda::kNarrowTile);
  for (const CardClass& card : kCardClasses) {
    const auto device = device_of(card);
    const Projection quarter{device->upload({.name = "zeros",
                                             .type = TensorType::kQ4_0,
                                             .shape = {4096, 1024, 1, 1},
                                             .memory = zeros.data()},
                                            nullptr)};
    for (const int tokens : {2, 17, 64}) {
      device->project({device->allocate(1), tokens}, std::vector(4, quarter), nullptr);
      device->finish();
      EXPECT_GE(blocks_of(kernel.entry), card.multiprocessors) << card.name << " " << tokens;
    }
  }
  EXPECT_EQ(emulated.blas_matmuls, 0);
}

TEST_F(CountsTest, TheTileKernelLoadsEachCodeOnceForEachTileOfTokens) {
  for (const auto& [tokens, passes] : {std::pair{1, 1}, {32, 1}, {64, 2}, {128, 1}}) {
    cuda::emulation::loaded_code_bytes = 0;
    expect_right(fmt::format("matmul/q4_k-128x256-t{}", tokens));
    EXPECT_EQ(cuda::emulation::loaded_code_bytes, passes * 128 * 256 / 2) << tokens;
  }
}

}  // namespace
}  // namespace dyno::test
