// These tests compare a real model's predictions with llama.cpp's, in every weight type.
#include <cmath>
#include <iostream>
#include <numeric>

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

class PerplexityTest : public RealModelTest, public testing::WithParamInterface<std::string> {
 protected:
  void check(const KernelSet& kernels, TensorType cache_type, std::span<const int> scored) {
    const Predictions ours = predict(scored, window_tokens, [&](std::span<const int> window) {
      return all_logits(path, kernels, window, {.threads = 1, .cache_type = cache_type});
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
        "{} weights, {} cache, {}: perplexity {:.3f} against {:.3f}{}; same top token {:.1f}% of "
        "{}\n",
        GetParam(), type_name(cache_type), kernels.name, perplexity, first,
        second == first ? "" : fmt::format(" and {:.3f}", second), 100 * same, count);
    EXPECT_GE(perplexity, (1 - kTolerance) * std::min(first, second));
    EXPECT_LE(perplexity, (1 + kTolerance) * std::max(first, second));
    if (GetParam() == "F16" && scored.size() == tokens.size()) {
      EXPECT_GE(same, 0.99);
      EXPECT_LT(first, 60) << "the conversion is wrong, for both engines alike";
    }
  }

  Path path = real_model(GetParam());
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
  ASSERT_TRUE(std::any_of(model.tensors().begin(), model.tensors().end(),
                          [&](const Tensor& tensor) {
                            return tensor.shape[1] > 1 && type.starts_with(type_name(tensor.type));
                          }))
      << "llama-quantize put no " << type << " in the file";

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
      if (cache_type == TensorType::kF16 || type == "BF16") check(*kernels, cache_type, tokens);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Types, PerplexityTest,
                         testing::Values("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0",
                                         "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL",
                                         "IQ4_XS", "MXFP4", "Q4_K_M"),
                         [](const auto& type) { return type.param; });

}  // namespace
}  // namespace dyno::test
