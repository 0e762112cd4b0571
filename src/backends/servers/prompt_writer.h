#pragma once

#include "backends/servers/server_api.h"
#include "base/random.h"

namespace dyno {

// Prompts that no cache has seen: they differ from their first token on, in any run.
class PromptWriter {
 public:
  explicit PromptWriter(uint64_t seed);

  // Of exactly that many tokens if the server has a `vocabulary`, and otherwise of about as many.
  Prompt fresh(int tokens, int vocabulary);
  Prompt extended(Prompt prompt, int tokens, int vocabulary);

  // Text that a model goes on with for ever, for servers that cannot be made to.
  static void add_counting(Prompt& prompt);

  // From what the server counted for fresh prompts of two lengths, before any calibration.
  void calibrate(int short_length, double short_count, int long_length, double long_count);
  // What the server adds to any text, such as a first token or a chat template.
  double overhead_tokens() const { return overhead_tokens_; }

 private:
  void add_words(double tokens, std::string& text);

  Random random_;
  size_t prompts_;
  double tokens_per_word_ = 1;
  double overhead_tokens_ = 0;
};

}  // namespace dyno
