#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dyno {

// This is the cause of failure for a run whose program never started.
inline constexpr std::string_view kNotFound = "not-found";

// Why a benchmark failed, as far as its log says.
struct LogFailure {
  std::string cause;   // This is one of the causes that docs/sweeps.md lists.
  std::string reason;  // This message for the user quotes the line that shows the failure.
  int rank = 0;        // Of several signs, the one with the lowest rank is the root cause.
};

std::optional<LogFailure> failure_sign_in(std::string_view line);

// Returns the sign with the lowest rank in any line of the log.
std::optional<LogFailure> failure_in(std::string_view log);

inline void keep_best(std::optional<LogFailure>& kept, std::optional<LogFailure> other) {
  if (other && (!kept || other->rank < kept->rank)) kept = std::move(other);
}

}  // namespace dyno
