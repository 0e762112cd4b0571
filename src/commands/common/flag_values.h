#pragma once

#include <string>
#include <vector>

#include "model/gguf/gguf_model.h"

// These turn a flag's text into a checked value. Their errors name the flag or the file.
namespace dyno {

struct GivenFlag {
  const char* name;
  bool is_given;
};

// Throws UsageError for the first of the flags that was given, since `command` would ignore it.
void refuse_flags(std::string_view command, std::initializer_list<GivenFlag> flags);

inline constexpr int kMaxTokens = 1 << 24;
inline constexpr int kMaxThreads = 1024;

// Reads a whole number that is not negative. "32k" is 32 times 1024.
int parse_count(std::string_view flag, std::string_view text, int least, int most);

double parse_seconds(std::string_view flag, std::string_view text, bool may_be_zero = false);

// Reads a number above zero, which `unit` may follow.
double parse_amount(std::string_view flag, std::string_view text, std::string_view unit);

// Reads both "3%" and "3" as 0.03.
double parse_percent(std::string_view flag, std::string_view text, bool may_be_zero = false);

// Checks that a LoRA adapter fits the model, and gives its absolute path. No adapter gives an empty
// path.
Path parse_adapter(const std::optional<std::string>& text, const GgufModel& model);

// Reads a list as llama-bench does. Commas separate numbers and ranges, which are FIRST-LAST,
// FIRST-LAST+STEP or FIRST-LAST*FACTOR. Repeats are dropped.
std::vector<int> parse_count_list(std::string_view flag, const std::vector<std::string>& texts,
                                  int least, int most);

}  // namespace dyno
