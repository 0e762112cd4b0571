#include "commands/sweep/handshake.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <thread>

#include "base/clock.h"
#include "base/error.h"
#include "base/os/files.h"
#include "base/os/interrupt.h"

namespace dyno::sweep {
namespace {

// A request is a command byte, a length of 8 bytes and a payload; a reply is a length and a
// payload.
constexpr uint8_t kHelloCommand = 14;
constexpr size_t kLengthBytes = 8;
constexpr size_t kCapabilityBytes = 24;  // All zero asks for plain TCP.
constexpr size_t kVersionBytes = 3;
constexpr uint64_t kLongestReplyBytes = 256;
// A tunnel opens its far end only after it has accepted. That is no part of the round trip.
constexpr auto kTunnelOpening = std::chrono::milliseconds(30);

sockaddr_in socket_address(const std::string& address, int port) {
  sockaddr_in place{};
  place.sin_family = AF_INET;
  place.sin_port = htons(static_cast<uint16_t>(port));
  inet_pton(AF_INET, address.c_str(), &place.sin_addr);
  return place;
}

FileDescriptor open_socket() {
  FileDescriptor connection(socket(AF_INET, SOCK_STREAM, 0));
  if (!connection.is_open()) throw Error("cannot open a socket: {}", describe_errno(errno));
  const int enabled = 1;
  setsockopt(connection.number(), IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
  fcntl(connection.number(), F_SETFD, FD_CLOEXEC);
  fcntl(connection.number(), F_SETFL, O_NONBLOCK);
  return connection;
}

bool await(const FileDescriptor& connection, short event, const Deadline& deadline) {
  for (pollfd watched{connection.number(), event, 0}; poll(&watched, 1, 100) <= 0;
       throw_if_interrupted()) {
    if (deadline.has_passed()) return false;
  }
  return true;
}

Handshake greet(const sockaddr_in& place, size_t payload_bytes, const Deadline& deadline) {
  const FileDescriptor connection = open_socket();
  if (connect(connection.number(), reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0 &&
      errno != EINPROGRESS) {
    return {};
  }
  if (!await(connection, POLLOUT, deadline)) return {};
  std::this_thread::sleep_for(kTunnelOpening);
  std::array<uint8_t, 1 + kLengthBytes + kCapabilityBytes> request{
      kHelloCommand, static_cast<uint8_t>(payload_bytes)};
  const Stopwatch stopwatch;
  if (write(connection.number(), request.data(), 1 + kLengthBytes + payload_bytes) < 0) return {};
  std::array<uint8_t, kLengthBytes + kLongestReplyBytes> reply{};
  uint64_t length = kVersionBytes;
  double first_byte_seconds = 0;
  for (size_t received = 0; received < kLengthBytes + length;) {
    if (!await(connection, POLLIN, deadline)) return {Handshake::Kind::kSilent};
    if (received == 0) first_byte_seconds = stopwatch.seconds();
    const ssize_t count =
        read(connection.number(), reply.data() + received, reply.size() - received);
    if (count <= 0) return {};
    received += static_cast<size_t>(count);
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
  const sockaddr_in place = socket_address(address, port);
  const Handshake newer = greet(place, kCapabilityBytes, Deadline(patience_seconds));
  return newer.kind != Handshake::Kind::kRefused ? newer
                                                 : greet(place, 0, Deadline(patience_seconds));
}

}  // namespace dyno::sweep
