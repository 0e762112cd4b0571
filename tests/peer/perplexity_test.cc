// These tests compare a real model's predictions with llama.cpp's, in every weight type.
// LLM_DYNO_TEST_MODELS may name a folder of other models, each called TYPE.gguf, to test instead.
#include <cmath>
#include <iostream>
#include <numeric>

#include "compute/engine/cpu/cpu_device.h"
#include "compute/engine/tokenizer/tokenizer.h"
#include "peer/peer_test.h"

namespace dyno::test {
namespace {

// llama.cpp's attention takes a third of the time in long windows, and no weight type bears on it.
constexpr size_t kLongWindowTokens = 1024;
constexpr size_t kShortWindowTokens = 256;
constexpr double kTolerance = 0.01;

// This has an entry for each position but the last of its window.
struct Predictions {
  std::vector<double> surprises;
  std::vector<int64_t> top_tokens;

  // Returns the perplexity of the first `count` positions.
  double perplexity(size_t count) const {
    const auto first = std::span(surprises).first(count);
    return std::exp(std::accumulate(first.begin(), first.end(), 0.0) / static_cast<double>(count));
  }
};

using LogitsOf = std::function<std::vector<float>(std::span<const int>)>;

Predictions predict(std::span<const int> tokens, size_t window_tokens, const LogitsOf& logits_of) {
  Predictions predictions;
  while (!tokens.empty()) {
    const std::span<const int> window = tokens.first(std::min(window_tokens, tokens.size()));
    tokens = tokens.subspan(window.size());
    const std::vector<float> logits = logits_of(window);
    const size_t vocabulary = logits.size() / window.size();
    for (size_t position = 0; position + 1 < window.size(); ++position) {
      const float* row = &logits[position * vocabulary];
      const float* top = std::max_element(row, row + vocabulary);
      double total = 0;
      for (size_t token = 0; token < vocabulary; ++token) total += std::exp(row[token] - *top);
      predictions.surprises.push_back(std::log(total) + *top - row[window[position + 1]]);
      predictions.top_tokens.push_back(top - row);
    }
  }
  return predictions;
}

double agreement(const Predictions& ours, const Predictions& theirs) {
  double same = 0;
  for (size_t position = 0; position < ours.top_tokens.size(); ++position) {
    if (ours.top_tokens[position] == theirs.top_tokens[position]) ++same;
  }
  return same / static_cast<double>(ours.top_tokens.size());
}

// This model has a few layers in each of kLowBitTypes. One that held only those would predict so
// badly that rounding alone would move its perplexity by more than the tolerance.
constexpr std::string_view kLowBitModel = "LOW_BITS";
constexpr TensorType kLowBitTypes[] = {
    TensorType::kIQ1_S, TensorType::kIQ1_M,   TensorType::kIQ2_XXS, TensorType::kIQ2_XS,
    TensorType::kIQ2_S, TensorType::kIQ3_XXS, TensorType::kIQ3_S,   TensorType::kTQ1_0,
    TensorType::kTQ2_0, TensorType::kQ1_0};

Path other_models() {
  return environment_variable("LLM_DYNO_TEST_MODELS");
}

std::vector<std::string> tested_models() {
  if (other_models().empty()) {
    // These cover the common kinds of block. Other tests set every type against ggml, in far less
    // time.
    return {"F16", "Q8_0", "Q4_0", "Q6_K", "IQ4_XS", "MXFP4", "Q4_K_M", std::string(kLowBitModel)};
  }
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(other_models())) {
    const std::string name = entry.path().stem().string();
    if (entry.path().extension() == ".gguf" && find_weight_type(name)) names.push_back(name);
  }
  return names;
}

void require_named_types(const GgufModel& model, const std::string& name) {
  const auto holds = [&](const std::string& type) {
    return std::any_of(model.tensors().begin(), model.tensors().end(), [&](const Tensor& tensor) {
      return tensor.shape[1] > 1 && type.starts_with(type_name(tensor.type));
    });
  };
  if (name != kLowBitModel) {
    ASSERT_TRUE(holds(name)) << "llama-quantize put no " << name << " in the file";
    return;
  }
  for (const TensorType type : kLowBitTypes) ASSERT_TRUE(holds(type_name(type))) << type_name(type);
}

class PerplexityTest : public RealModelTest, public testing::WithParamInterface<std::string> {
 protected:
  void check(const KernelSet& kernels, TensorType cache_type, std::span<const int> scored,
             WeightLayout layout = WeightLayout::kRepacked) {
    const GgufModel model(path);
    const auto device = make_cpu_device(kernels, 1, {});
    Transformer transformer(model, *device,
                            {.cache = {static_cast<int>(window_tokens), cache_type},
                             .choose_layout = [=](const Tensor& /*tensor*/) { return layout; }});
    const Predictions ours = predict(scored, window_tokens, [&](std::span<const int> window) {
      transformer.rewind(0);
      const auto logits = transformer.forward(window, static_cast<int>(window.size()));
      return std::vector(logits.begin(), logits.end());
    });
    const size_t count = ours.surprises.size();
    const double perplexity = ours.perplexity(count);
    const double first = theirs(oracle::Kernels::kFastest).perplexity(count);
    // llama.cpp's two answers can be more than the tolerance apart. The second is slow, and is
    // needed only when we are not close to the first.
    const double second = std::abs(perplexity / first - 1) <= kTolerance
                              ? first
                              : theirs(oracle::Kernels::kOwn).perplexity(count);
    const double same = agreement(ours, theirs(oracle::Kernels::kFastest));
    std::cout << fmt::format(
        "{} weights{}, {} cache, {}: perplexity {:.3f} against {:.3f}{}; same top token {:.1f}% of "
        "{}\n",
        GetParam(), layout == WeightLayout::kInPlace ? " in place" : "", type_name(cache_type),
        kernels.name, perplexity, first, second == first ? "" : fmt::format(" and {:.3f}", second),
        100 * same, count);
    EXPECT_GE(perplexity, (1 - kTolerance) * std::min(first, second));
    EXPECT_LE(perplexity, (1 + kTolerance) * std::max(first, second));
    if (GetParam() == "F16" && scored.size() == tokens.size()) {
      EXPECT_GE(same, 0.99);
      EXPECT_LT(first, 60) << "the conversion is wrong, for both engines alike";
    }
  }

  Path path =
      other_models().empty() ? real_model(GetParam()) : other_models() / (GetParam() + ".gguf");
  std::vector<int> tokens;
  size_t window_tokens = kLongWindowTokens;

 private:
  const Predictions& theirs(oracle::Kernels kernels) {
    if (!answers_.contains(kernels)) {
      answers_[kernels] = predict(tokens, window_tokens, [&](std::span<const int> window) {
        return oracle::logits(path, window, kernels);
      });
    }
    return answers_[kernels];
  }

  std::map<oracle::Kernels, Predictions> answers_;
};

TEST_P(PerplexityTest, IsWithinOnePercentOfLlamaCpp) {
  const std::string& type = GetParam();
  const GgufModel model(path);
  ASSERT_NO_FATAL_FAILURE(require_named_types(model, type));

  const std::string other_text = environment_variable("LLM_DYNO_TEST_TEXT");
  tokens = Tokenizer(model.metadata())
               .encode(other_text.empty() ? prose() : read_file(other_text).value());
  if (other_text.empty() && type != "F16" && type != "BF16" && type != "Q4_K_M") {
    window_tokens = kShortWindowTokens;
  }
  for (const KernelSet* kernels : available_kernel_sets()) {
    if (kernels == &kReferenceKernels) {
      // It is about fifty times slower. Like BLAS it rounds no inputs, so a few tokens suffice.
      if (other_text.empty() && (type == "F16" || type == "Q4_K_M")) {
        check(*kernels, TensorType::kF16, std::span(tokens).first(16));
      }
      continue;
    }
    for (const TensorType cache_type : kCacheTypes) {
      // A Q4_0 cache loses too much to be set against an exact one.
      if (cache_type == TensorType::kQ4_0) continue;
      if (cache_type == TensorType::kF16 || type == "BF16") check(*kernels, cache_type, tokens);
    }
    if (type == kLowBitModel || !other_models().empty()) {
      check(*kernels, TensorType::kF16, tokens, WeightLayout::kInPlace);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Types, PerplexityTest, testing::ValuesIn(tested_models()),
                         [](const auto& type) { return type.param; });

}  // namespace
}  // namespace dyno::test
