#pragma once

#include <string>
#include <vector>

// From the text of a flag to checked values. Each throws a UsageError that names the flag.
namespace dyno {

inline constexpr int kMostTokens = 1 << 24;
inline constexpr int kMostThreads = 1024;

int parse_count(std::string_view flag, std::string_view text, int least, int most);

double parse_seconds(std::string_view flag, std::string_view text);

// As in llama-bench: values between commas, each a number or a range, FIRST-LAST, FIRST-LAST+STEP
// or FIRST-LAST*FACTOR. Repeats are dropped.
std::vector<int> parse_count_list(std::string_view flag, const std::vector<std::string>& texts,
                                  int least, int most);

}  // namespace dyno
