#include <atomic>

#include "base/os/system.h"
#include "compute/engine/cpu/cpu_device.h"
#include "compute/threads/thread_pool.h"
#include "model/arch/tensor_list.h"
#include "model/synthetic/random_weights.h"
#include "support/support.h"

namespace dyno::test {
namespace {

// Summing in another order now and then tips a key or value to the next half-precision number.
constexpr double kCacheRounding = 1e-3;

class EngineTest : public KernelTest {
 protected:
  Path written(const GgufWriter& writer) {
    writer.write(folder / "model.gguf");
    return folder / "model.gguf";
  }

  Path narrow_model_with_window(int window) {
    SyntheticModel narrow = tiny_model("gpt-oss");
    narrow.shape.hidden = 64;
    narrow.shape.head_size = 16;
    narrow.shape.sliding_window = window;
    return written(describe_synthetic(narrow));
  }

  TemporaryFolder folder;
};

TEST_P(EngineTest, MatchesTheReferenceOnEveryArchitecture) {
  const std::vector<int> tokens = random_tokens(12, 301);
  for (const char* architecture : {"llama", "qwen2", "qwen3", "qwen3moe", "gemma3", "gpt-oss"}) {
    const Path model = written(describe_synthetic(tiny_model(architecture)));
    EXPECT_LT(relative_error(all_logits(model, kernels(), tokens),
                             all_logits(model, kReferenceKernels, tokens)),
              kCacheRounding)
        << architecture;
  }
}

TEST_P(EngineTest, RunsMixedWeightTypesAndEveryCacheType) {
  const std::vector<int> tokens = random_tokens(10, 301);
  const Path model =
      written(describe_synthetic(tiny_model("llama", "Q4_K_M"), /*with_vocabulary=*/false));
  const std::vector<float> expected = all_logits(model, kReferenceKernels, tokens);
  for (const TensorType type : kCacheTypes) {
    EXPECT_LT(relative_error(all_logits(model, kernels(), tokens, {.cache_type = type}), expected),
              type == TensorType::kQ4_0 ? 0.25 : 0.04)
        << type_name(type);
  }
}

TEST_P(EngineTest, GivesTheSameLogitsHoweverTheWorkIsDivided) {
  const Path model = narrow_model_with_window(140);
  // The prompt is long enough that three and eight threads split the KV cache between them.
  const std::vector<int> tokens = random_tokens(270, 301);
  const std::vector<float> expected = all_logits(model, kernels(), tokens, {.threads = 1});
  for (const auto& [threads, batch] : {std::pair{1, 1}, {3, 1}, {8, 7}, {2, 100}, {5, 512}}) {
    EXPECT_LT(relative_error(
                  all_logits(model, kernels(), tokens, {.threads = threads, .batch_tokens = batch}),
                  expected),
              kCacheRounding)
        << threads << " threads, batches of " << batch;
  }
}

TEST_P(EngineTest, AgreesOnEveryNumberOfThreads) {
  const TemporaryFolder models;
  const std::vector<int> tokens = random_tokens(11, 301);
  for (const char* architecture : {"llama", "gpt-oss", "qwen35moe", "gemma4"}) {
    describe_synthetic(tiny_model(architecture, "Q4_0")).write(models / "model.gguf");
    // A batch of ten takes the tiled kernels, and the last token the streamed ones.
    const auto logits = [&](int threads) {
      return all_logits(models / "model.gguf", kernels(), tokens,
                        {.threads = threads, .batch_tokens = 10});
    };
    const std::vector<float> expected = logits(1);
    for (const int threads : {3, 8, 64}) {
      EXPECT_LT(relative_error(logits(threads), expected), kCacheRounding)
          << architecture << " on " << threads;
    }
  }
}

TEST_P(EngineTest, SequencesDecodedTogetherGiveWhatEachGivesAlone) {
  const Path path = narrow_model_with_window(20);
  const GgufModel model(path);
  const auto device = make_cpu_device(kernels(), 3, {});
  Transformer transformer(model, *device, {.cache = {300, TensorType::kF16, 4}, .batch_tokens = 8});
  const std::vector<int> all = random_tokens(300, 301);
  const std::vector<int> sequences{3, 0, 2};
  const std::vector<size_t> lengths{260, 1, 62};
  const auto text_of = [&](size_t index) {
    return std::span(all).subspan(index, lengths[index] + 4);
  };
  for (size_t index = 0; index < 3; ++index) {
    transformer.forward(text_of(index).first(lengths[index]), 0, sequences[index]);
  }
  std::span<const float> together;
  for (size_t step = 0; step < 4; ++step) {
    together =
        transformer.step(std::vector{text_of(0)[lengths[0] + step], text_of(1)[lengths[1] + step],
                                     text_of(2)[lengths[2] + step]},
                         sequences);
  }
  for (size_t index = 0; index < 3; ++index) {
    const std::vector<float> alone = all_logits(path, kernels(), text_of(index));
    EXPECT_LT(relative_error(together.subspan(301 * index, 301), std::span(alone).last(301)),
              kCacheRounding);
  }
  EXPECT_THAT(failure_of([&] {
                transformer.step(std::vector{1, 1}, std::vector{2, 2});
              }),
              HasSubstr("only once"));
  EXPECT_THAT(failure_of([&] { transformer.position(4); }), HasSubstr("no sequence 4"));
  transformer.rewind(250, 3);
  EXPECT_EQ(transformer.position(3), 250);
  transformer.rewind(100, 3);  // Its window's pages have been reused.
  EXPECT_EQ(transformer.position(3), 0);
}

TEST_P(EngineTest, ForgetsWhatItRewindsAndKeepsWithinItsContext) {
  const Path path = written(describe_synthetic(tiny_model("llama")));
  const std::vector<int> tokens = random_tokens(6, 301);
  const std::vector<float> expected = all_logits(path, kernels(), tokens);
  const GgufModel model(path);
  const auto device = make_cpu_device(kernels(), 2, {});
  Transformer transformer(model, *device, {.cache = {8}});
  transformer.forward(std::span(tokens).first(3), 0);
  transformer.forward(std::vector{9, 9, 9, 9, 9});
  EXPECT_THAT(failure_of([&] { transformer.forward(std::vector{1}); }), HasSubstr("do not fit"));
  transformer.rewind(3);
  EXPECT_THAT(failure_of([&] { transformer.forward(std::vector{301}); }), HasSubstr("outside"));
  EXPECT_LT(
      relative_error(transformer.forward(std::span(tokens).last(3)), std::span(expected).last(301)),
      kCacheRounding);
}

TEST_P(EngineTest, RunsLayersWhoseHeadsDifferInSize) {
  // Gemma 3's first five layers have the window, and here heads half the size of the sixth's.
  const SyntheticModel gemma = tiny_model("gemma3");
  GgufWriter writer;
  writer.set_text("general.architecture", "gemma3");
  for (const auto& [key, value] : {std::pair{"block_count", 6},
                                   {"embedding_length", 256},
                                   {"feed_forward_length", 288},
                                   {"attention.head_count", 4},
                                   {"attention.head_count_kv", 2},
                                   {"attention.key_length", 64},
                                   {"attention.key_length_swa", 32},
                                   {"attention.value_length_swa", 32},
                                   {"attention.sliding_window", 9}}) {
    writer.set_integer(fmt::format("gemma3.{}", key), value);
  }
  Random weights(1);
  for (const TensorSpec& tensor :
       tensors_of_model(read_spec_without_tensors(GgufModel(writer, ""), gemma.shape))) {
    writer.add_tensor(tensor.name(), TensorType::kF32, tensor.shape,
                      [&](int64_t count, uint8_t* stored) {
                        fill_random_weights(TensorType::kF32, count, 0.1F, weights, stored);
                      });
  }
  const Path model = written(writer);
  ASSERT_EQ(GgufModel(model).require("blk.0.attn_q.weight").shape[1], 4 * 32);
  ASSERT_EQ(GgufModel(model).require("blk.5.attn_q.weight").shape[1], 4 * 64);
  const std::vector<int> tokens = random_tokens(12, 301);
  EXPECT_LT(relative_error(all_logits(model, kernels(), tokens, {.batch_tokens = 5}),
                           all_logits(model, kReferenceKernels, tokens)),
            kCacheRounding);
}

TEST_P(EngineTest, NamesWhatItCannotRun) {
  const auto refusal = [&](const GgufWriter& writer) {
    return failure_of<Unavailable>([&] { all_logits(written(writer), kernels(), std::vector{1}); });
  };
  EXPECT_THAT(refusal(describe_synthetic(tiny_model("olmoe"))),
              HasSubstr("the olmoe architecture"));
  for (const auto& [type, named] :
       {std::pair{TensorType::kF32, "blk.0.ffn_extra.bias"}, {TensorType{15}, "Q8_K"}}) {
    GgufWriter writer = describe_synthetic(tiny_model("llama"));
    writer.add_tensor("blk.0.ffn_extra.bias", type, {256}, [](int64_t, uint8_t*) {});
    EXPECT_THAT(refusal(writer), HasSubstr(named));
  }
}

DYNO_ON_EVERY_SET(EngineTest);

}  // namespace
}  // namespace dyno::test
