#include "compute/engine/tokenizer/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

// These patterns are part of each tokenizer's definition, as its makers published it.
constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// `letters` is what a word is made of, as the inside of a character class.
std::string words_with_numbers(std::string_view numbers, std::string_view letters = R"(\p{L})") {
  return fmt::format(
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?[{1}]+|{0}| ?[^\s{1}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
      numbers, letters);
}

// A word ends where a capital follows a small letter.
std::string words_by_case(std::string_view ending, std::string_view numbers) {
  constexpr std::string_view kLead = R"([^\r\n\p{L}\p{N}]?)";
  constexpr std::string_view kCapital = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  constexpr std::string_view kSmall = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  constexpr std::string_view kRest = R"( ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  return fmt::format("{0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}|{5}", kLead, kCapital, kSmall, ending,
                     numbers, kRest);
}

struct Rule {
  std::string_view names;  // These values of tokenizer.ggml.pre are separated by spaces.
  std::vector<std::string> patterns;
  bool follows_llama3 = false;
};

std::vector<Rule> known_rules() {
  return {
      {"llama3 llama-v3 llama-bpe falcon3", {words_with_numbers(R"(\p{N}{1,3})")}, true},
      {"smaug-bpe dbrx", {words_with_numbers(R"(\p{N}{1,3})")}},
      {"qwen2 deepseek-r1-qwen megrez", {words_with_numbers(R"(\p{N})")}},
      {"qwen35", {words_with_numbers(R"(\p{N})", R"(\p{L}\p{M})")}},
      {"smollm starcoder refact", {R"(\p{N})", std::string(kGpt2Words)}},
      {"gpt-2 olmo mpt", {std::string(kGpt2Words)}},
      {"tekken pixtral", {words_by_case("", R"(\p{N})")}, true},
      {"gpt-4o", {words_by_case("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", R"(\p{N}{1,3})")}},
  };
}

}  // namespace

class WordSplitter::Pattern {
 public:
  explicit Pattern(const std::string& expression) {
    int failure = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.data()), expression.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF, &failure, &offset,
                              nullptr));
    if (!code_) {
      throw Error("PCRE2 could not compile a pattern (error {}); is it built with Unicode?",
                  failure);
    }
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // If JIT fails, matching is only slower.
  }

  // Appends the matches, and the text between them.
  void cut(std::string_view text, std::vector<std::string_view>& words) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
    size_t done = 0;
    while (pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), done,
                       PCRE2_NOTEMPTY, match.get(), nullptr) > 0) {
      const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
      if (bounds[0] > done) words.push_back(text.substr(done, bounds[0] - done));
      words.push_back(text.substr(bounds[0], bounds[1] - bounds[0]));
      done = bounds[1];
    }
    if (done < text.size()) words.push_back(text.substr(done));
  }

 private:
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

WordSplitter::WordSplitter(std::string_view name) {
  for (const Rule& rule : known_rules()) {
    const std::vector<std::string_view> names = dyno::split(rule.names, ' ');
    if (std::find(names.begin(), names.end(), name) == names.end()) continue;
    for (const std::string& pattern : rule.patterns) {
      patterns_.push_back(std::make_shared<Pattern>(pattern));
    }
    follows_llama3_ = rule.follows_llama3;
    return;
  }
  throw Unavailable(
      "our tokenizer does not know the word splitting '{}' (tokenizer.ggml.pre). "
      "'bench' needs no tokenizer and still works.",
      name);
}

std::vector<std::string_view> WordSplitter::split(std::string_view text) const {
  std::vector<std::string_view> words{text};
  for (const auto& pattern : patterns_) {
    std::vector<std::string_view> finer;
    for (const std::string_view word : words) pattern->cut(word, finer);
    words = std::move(finer);
  }
  return words;
}

}  // namespace dyno
