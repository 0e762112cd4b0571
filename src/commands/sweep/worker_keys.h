#pragma once

#include <fmt/format.h>

#include <string>

// A result has these facts of each RPC worker, under keys such as "worker1.rpc_version".
namespace dyno::sweep {

inline constexpr std::string_view kRpcVersion = "rpc_version";
inline constexpr std::string_view kRoundTripMs = "round_trip_ms";

inline std::string worker_key(size_t index, std::string_view name) {
  return fmt::format("worker{}.{}", index + 1, name);
}

}  // namespace dyno::sweep
