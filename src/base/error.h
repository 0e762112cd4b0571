#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace dyno {

// Every message names the cause and, where there is one, the next step.
class Error : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit Error(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

// The command line is wrong.
class UsageError : public Error {
 public:
  using Error::Error;
};

// Nothing is broken, but this backend cannot do this work on this machine.
class Unavailable : public Error {
 public:
  using Error::Error;
};

class Timeout : public Error {
 public:
  using Error::Error;
};

// This is not an Error, so that code which turns errors into result rows lets it pass.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

inline std::string describe_errno(int code) {
  return std::generic_category().message(code);
}

}  // namespace dyno
