#pragma once

#include <string>

namespace dyno::sweep {

// The outcome of sending HELLO to a llama.cpp RPC server.
struct Handshake {
  enum class Kind {
    kRefused,  // Nothing listens yet, or it hung up.
    kSilent,   // The server takes one client at a time, and has another.
    kGreeted,
  };

  Kind kind = Kind::kRefused;
  std::string version{};
  double round_trip_seconds = 0;
};

// Tries the newer form of the greeting and then the older, and leaves no connection open.
Handshake shake_hands(const std::string& address, int port, double patience_seconds);

}  // namespace dyno::sweep
