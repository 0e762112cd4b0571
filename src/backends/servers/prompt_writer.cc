#include "backends/servers/prompt_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace dyno {
namespace {

// Each of these words is one token in any tokenizer for English.
const std::vector<std::string_view>& common_words() {
  static const std::vector<std::string_view> words = split(
      "time year people way day man thing life child world school state family group country "
      "problem hand part place case week company system program question work number night point "
      "home water room mother area money story fact month book eye job word business issue side "
      "kind head house service friend father power hour game line end member law car city name "
      "team minute idea body back face level office door health person art war history party "
      "result change reason research force air food light field music market sense plan class "
      "control care price report road town form action model season paper space ground event table "
      "center land value tree",
      ' ');
  return words;
}

// Many vocabularies start with this many control and byte tokens.
constexpr int kSpecialTokens = 256;
// A token is at least a byte, so a server that counts more than this is miscounting.
constexpr double kMaxTokensPerWord = 7;

}  // namespace

PromptWriter::PromptWriter(uint64_t seed) : random_(seed), prompts_(random_.next() >> 16) {}

void PromptWriter::add_words(double tokens, std::string& text) {
  for (int64_t count = std::llround(tokens / tokens_per_word_); count > 0; --count) {
    text.append(" ").append(common_words()[random_.below(std::ssize(common_words()))]);
  }
}

Prompt PromptWriter::fresh(int tokens, int vocabulary) {
  Prompt prompt;
  prompt.planned_tokens = 1;
  ++prompts_;
  if (vocabulary > 0) {
    const int skipped = vocabulary > 2 * kSpecialTokens ? kSpecialTokens : 0;
    prompt.tokens = {skipped + static_cast<int>(prompts_ % (vocabulary - skipped))};
    return extended(prompt, tokens - 1, vocabulary);
  }
  // The first word rotates, and random digits set this prompt apart from those of earlier runs.
  prompt.text = fmt::format("{}{:04}", common_words()[prompts_ % common_words().size()],
                            random_.below(10'000));
  add_words(tokens - overhead_tokens_, prompt.text);
  prompt.planned_tokens = tokens;
  return prompt;
}

Prompt PromptWriter::extended(Prompt prompt, int tokens, int vocabulary) {
  prompt.planned_tokens += tokens;
  if (vocabulary == 0) add_words(std::max<double>(tokens, tokens_per_word_), prompt.text);
  const int skipped = vocabulary > 2 * kSpecialTokens ? kSpecialTokens : 0;
  for (; vocabulary > 0 && tokens > 0; --tokens) {
    prompt.tokens.push_back(skipped + static_cast<int>(random_.below(vocabulary - skipped)));
  }
  return prompt;
}

void PromptWriter::add_counting(Prompt& prompt) {
  if (prompt.tokens.empty()) prompt.text += "\nCounting to 9999: 1, 2, 3, 4, 5, 6,";
}

void PromptWriter::calibrate(int short_length, double short_count, int long_length,
                             double long_count) {
  const double slope = (long_count - short_count) / (long_length - short_length);
  // The two prompts' first words may differ by a token or so, so a slope near 1 is taken as 1.
  tokens_per_word_ = std::abs(slope - 1) < 0.1 ? 1 : std::clamp(slope, 0.5, kMaxTokensPerWord);
  overhead_tokens_ = std::max(0.0, short_count - tokens_per_word_ * short_length);
}

}  // namespace dyno
