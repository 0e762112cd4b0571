#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>

namespace dyno::traffic {

inline constexpr int kMaxUsers = 1024;

// How hard a server is worked.
struct Load {
  enum class Kind {
    kUsers,  // Each user sends a request as soon as their last one is answered (a closed loop).
    kRate,   // So many requests arrive each second, at random, whatever the server does.
  };

  Kind kind = Kind::kUsers;
  double level = 1;

  static Load of_users(int count) { return {Kind::kUsers, static_cast<double>(count)}; }
  bool is_rate() const { return kind == Kind::kRate; }
  int users() const { return static_cast<int>(level); }
  std::string text() const {
    if (is_rate()) return fmt::format("{:g} req/s", level);
    return fmt::format("{} user{}", users(), users() == 1 ? "" : "s");
  }

  auto operator<=>(const Load&) const = default;
};

// What a request must meet to count as good.
struct Limits {
  // A load is within the limits if this share of its requests are.
  static constexpr double kRequiredShare = 0.9;
  // With fewer requests than this, that share would mean little.
  static constexpr int kMinJudgedRequests = 10;

  std::optional<double> max_ttft_seconds{};
  std::optional<double> min_speed{};

  bool any() const { return max_ttft_seconds || min_speed; }
};

}  // namespace dyno::traffic
