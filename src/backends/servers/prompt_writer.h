#pragma once

#include "backends/servers/server_api.h"
#include "base/random.h"

namespace dyno {

// Writes prompts that miss any prefix cache: they differ from their first token on, in any run.
class PromptWriter {
 public:
  explicit PromptWriter(uint64_t seed);

  // Writes exactly that many token ids if the `vocabulary` size is known, and otherwise a text of
  // about that many tokens.
  Prompt fresh(int tokens, int vocabulary);
  Prompt extended(Prompt prompt, int tokens, int vocabulary);

  // Adds text that a model continues for ever, for servers that cannot be told to ignore EOS.
  static void add_counting(Prompt& prompt);

  // Learns the tokens per word from the server's counts for two fresh, uncalibrated prompts.
  void calibrate(int short_length, double short_count, int long_length, double long_count);
  // Gives the tokens that the server adds to any text, such as BOS or a chat template.
  double overhead_tokens() const { return overhead_tokens_; }

 private:
  void add_words(double tokens, std::string& text);

  Random random_;
  size_t prompts_;
  double tokens_per_word_ = 1;
  double overhead_tokens_ = 0;
};

}  // namespace dyno
