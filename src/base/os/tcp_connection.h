#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/clock.h"
#include "base/os/files.h"

namespace dyno {

// A client's TCP connection for short messages, with Nagle's algorithm off so that round trips can
// be timed. Calls that wait throw Interrupted on Ctrl-C.
class TcpConnection {
 public:
  // Connects to a numeric IPv4 address. Returns nothing if the connection is refused or the
  // deadline passes.
  static std::optional<TcpConnection> open(const std::string& address, int port,
                                           const Deadline& deadline);

  // Sends a message that fits the socket's buffer. Returns false if the connection is broken.
  bool send(std::span<const uint8_t> bytes) const;

  // Waits until receive() has data or the end of the stream to report. Returns false if the
  // deadline passes first.
  bool wait_readable(const Deadline& deadline) const;

  // Reads what has arrived. After wait_readable(), a count of 0 means that the connection has
  // ended.
  size_t receive(std::span<uint8_t> buffer) const;

 private:
  TcpConnection();

  FileDescriptor socket_;
};

// Whether `text` is the numeric IPv4 address of one host, which the wildcard 0.0.0.0 is not.
bool is_ipv4_host_address(const std::string& text);

}  // namespace dyno
