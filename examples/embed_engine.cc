// This example embeds the engine, and continues several prompts with batched greedy decoding.
// Usage: embed_engine MODEL.gguf PROMPT...
#include <dyno/engine.h>

#include <algorithm>
#include <iostream>
#include <numeric>

namespace {

constexpr int kNewTokens = 16;

int likeliest(std::span<const float> logits) {
  return static_cast<int>(std::max_element(logits.begin(), logits.end()) - logits.begin());
}

void continue_all(const char* model, std::vector<std::string> texts) {
  // Each start spends up to a second tuning kernels, until the tuning profile has a plan for every
  // shape. The llm-dyno command uses the same profile.
  dyno::Engine engine(model,
                      {.context = 512,
                       .sequences = static_cast<int>(texts.size()),
                       .tuning = {.folder = dyno::default_profile_folder(), .budget_seconds = 1}});
  std::vector<int> sequences(texts.size());
  std::iota(sequences.begin(), sequences.end(), 0);
  std::vector<int> tokens(texts.size());
  for (const int sequence : sequences) {
    tokens[sequence] = likeliest(engine.forward(engine.encode(texts[sequence]), sequence));
  }

  const auto row = static_cast<size_t>(engine.vocabulary());
  for (int step = 0; step < kNewTokens; ++step) {
    const std::span<const float> logits = engine.step(tokens, sequences);
    for (const int sequence : sequences) {
      if (engine.ends_generation(tokens[sequence])) continue;
      texts[sequence] += engine.text_of(tokens[sequence]);
      tokens[sequence] = likeliest(logits.subspan(sequence * row, row));
    }
  }
  for (const std::string& text : texts) std::cout << text << "\n\n";
  for (const auto& [request, choice] : engine.plans()) {
    if (choice.source == dyno::PlanSource::kHeuristic) continue;
    std::cout << dyno::describe(request) << ": " << dyno::describe(choice.plan) << '\n';
  }
}

}  // namespace

int main(int count, char** words) {
  if (count < 3) {
    std::cerr << "Usage: embed_engine MODEL.gguf PROMPT...\n";
    return 2;
  }
  try {
    continue_all(words[1], {words + 2, words + count});
    return 0;
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    return 1;
  }
}
