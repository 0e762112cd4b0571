#pragma once

#include <array>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace dyno::fuzz {

// A parser, with what must hold of its answer to any input.
struct Target {
  const char* name;
  // Returns if the input was read, and throws Error if it was refused. Anything else is a fault.
  void (*read)(std::string_view input);
  // Inputs that are read.
  std::vector<std::string> (*seeds)();

  bool accepts(std::string_view input) const {
    try {
      read(input);
      return true;
    } catch (const Error&) {
      return false;
    }
  }
};

extern const Target kGguf;
extern const Target kTokenizer;
extern const Target kImport;
extern const Target kStream;
extern const Target kProtocol;
inline constexpr std::array kTargets{&kGguf, &kTokenizer, &kImport, &kStream, &kProtocol};

// Changes of single bytes seldom make these of a number that is written out.
inline constexpr const char* kEdgeNumbers[] = {"0",
                                               "-1",
                                               "0.5",
                                               "1e-320",
                                               "1e39",
                                               "1e308",
                                               "-1e308",
                                               "2147483647",
                                               "4294967297",
                                               "9223372036854775807",
                                               "18446744073709551615",
                                               "null",
                                               "\"\"",
                                               "[]"};

// With `replacement` in place of the first number at or after `place`; empty if there is none.
inline std::string with_number_replaced(std::string input, size_t place, const char* replacement) {
  const size_t start = input.find_first_of("0123456789", place);
  if (start == std::string::npos) return "";
  return input.replace(start, input.find_first_not_of("0123456789.e", start) - start, replacement);
}

inline void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

}  // namespace dyno::fuzz
