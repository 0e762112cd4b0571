#pragma once

#include <string>
#include <vector>

#include "model/gguf/gguf_model.h"

// From the text of a flag to checked values. What each throws names the flag or the file.
namespace dyno {

struct GivenFlag {
  const char* name;
  bool is_given;
};

// Throws UsageError for the first of the flags that was given, since `command` would ignore it.
void refuse_flags(std::string_view command, std::initializer_list<GivenFlag> flags);

inline constexpr int kMostTokens = 1 << 24;
inline constexpr int kMostThreads = 1024;

int parse_count(std::string_view flag, std::string_view text, int least, int most);

double parse_seconds(std::string_view flag, std::string_view text, bool may_be_zero = false);

// A number above zero, with or without its `unit` after it.
double parse_amount(std::string_view flag, std::string_view text, std::string_view unit);

// "3%" or "3" is 0.03.
double parse_percent(std::string_view flag, std::string_view text, bool may_be_zero = false);

// The absolute path of an adapter that fits the model; empty for none.
Path parse_adapter(const std::optional<std::string>& text, const GgufModel& model);

// As in llama-bench: values between commas, each a number or a range, FIRST-LAST, FIRST-LAST+STEP
// or FIRST-LAST*FACTOR. Repeats are dropped.
std::vector<int> parse_count_list(std::string_view flag, const std::vector<std::string>& texts,
                                  int least, int most);

}  // namespace dyno
