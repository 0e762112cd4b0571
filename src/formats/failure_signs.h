#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dyno {

// The cause of a run whose program never started.
inline constexpr std::string_view kNotFound = "not-found";

// Why a benchmark failed, as far as its log says.
struct LogFailure {
  std::string cause;   // One of those in docs/sweeps.md.
  std::string reason;  // For people, with the line that shows it.
  int rank = 0;        // One failure prints several signs. The lowest rank is nearest its root.
};

std::optional<LogFailure> failure_sign_in(std::string_view line);

// The best sign in any line.
std::optional<LogFailure> failure_in(std::string_view log);

inline void keep_best(std::optional<LogFailure>& kept, std::optional<LogFailure> other) {
  if (other && (!kept || other->rank < kept->rank)) kept = std::move(other);
}

}  // namespace dyno
