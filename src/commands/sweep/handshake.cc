#include "commands/sweep/handshake.h"

#include <array>
#include <cstring>
#include <span>
#include <thread>

#include "base/clock.h"
#include "base/error.h"
#include "base/os/tcp_connection.h"

namespace dyno::sweep {
namespace {

// A request is a command byte, a length of 8 bytes and a payload; a reply is a length and a
// payload.
constexpr uint8_t kHelloCommand = 14;
constexpr size_t kLengthBytes = 8;
constexpr size_t kCapabilityBytes = 24;  // A payload of zeros asks for plain TCP.
constexpr size_t kVersionBytes = 3;
constexpr uint64_t kLongestReplyBytes = 256;
// A tunnel opens its far end only after it has accepted, and this wait keeps that out of the
// timing.
constexpr auto kTunnelOpening = std::chrono::milliseconds(30);

Handshake greet(const std::string& address, int port, size_t payload_bytes,
                const Deadline& deadline) {
  const std::optional<TcpConnection> connection = TcpConnection::open(address, port, deadline);
  if (!connection) return {};
  std::this_thread::sleep_for(kTunnelOpening);
  std::array<uint8_t, 1 + kLengthBytes + kCapabilityBytes> request{
      kHelloCommand, static_cast<uint8_t>(payload_bytes)};
  const Stopwatch stopwatch;
  if (!connection->send(std::span(request).first(1 + kLengthBytes + payload_bytes))) return {};
  std::array<uint8_t, kLengthBytes + kLongestReplyBytes> reply{};
  uint64_t length = kVersionBytes;
  double first_byte_seconds = 0;
  for (size_t received = 0; received < kLengthBytes + length;) {
    if (!connection->wait_readable(deadline)) return {Handshake::Kind::kSilent};
    if (received == 0) first_byte_seconds = stopwatch.seconds();
    const size_t count = connection->receive(std::span(reply).subspan(received));
    if (count == 0) return {};
    received += count;
    if (received >= kLengthBytes) std::memcpy(&length, reply.data(), sizeof length);
    if (length < kVersionBytes || length > kLongestReplyBytes) return {};
  }
  return {Handshake::Kind::kGreeted,
          fmt::format("{}.{}.{}", reply[kLengthBytes], reply[kLengthBytes + 1],
                      reply[kLengthBytes + 2]),
          first_byte_seconds};
}

}  // namespace

Handshake shake_hands(const std::string& address, int port, double patience_seconds) {
  const Handshake newer = greet(address, port, kCapabilityBytes, Deadline(patience_seconds));
  return newer.kind != Handshake::Kind::kRefused
             ? newer
             : greet(address, port, 0, Deadline(patience_seconds));
}

}  // namespace dyno::sweep
