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

inline void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

}  // namespace dyno::fuzz
