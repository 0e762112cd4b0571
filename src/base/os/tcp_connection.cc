#include "base/os/tcp_connection.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/os/interrupt.h"

namespace dyno {
namespace {

bool await_socket(const FileDescriptor& socket, short event, const Deadline& deadline) {
  for (pollfd watched{socket.number(), event, 0}; poll(&watched, 1, 100) <= 0;
       throw_if_interrupted()) {
    if (deadline.has_passed()) return false;
  }
  return true;
}

}  // namespace

TcpConnection::TcpConnection() : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
  if (!socket_.is_open()) throw Error("cannot open a socket: {}", describe_errno(errno));
  const int enabled = 1;
  setsockopt(socket_.number(), IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
  fcntl(socket_.number(), F_SETFD, FD_CLOEXEC);
  fcntl(socket_.number(), F_SETFL, O_NONBLOCK);
}

std::optional<TcpConnection> TcpConnection::open(const std::string& address, int port,
                                                 const Deadline& deadline) {
  sockaddr_in peer{};
  peer.sin_family = AF_INET;
  peer.sin_port = htons(static_cast<uint16_t>(port));
  if (inet_pton(AF_INET, address.c_str(), &peer.sin_addr) != 1) return std::nullopt;
  TcpConnection connection;
  const int number = connection.socket_.number();
  if (connect(number, reinterpret_cast<const sockaddr*>(&peer), sizeof peer) != 0 &&
      errno != EINPROGRESS) {
    return std::nullopt;
  }
  if (!await_socket(connection.socket_, POLLOUT, deadline)) return std::nullopt;
  int failure = 0;
  socklen_t size = sizeof failure;
  getsockopt(number, SOL_SOCKET, SO_ERROR, &failure, &size);
  if (failure != 0) return std::nullopt;
  return connection;
}

bool TcpConnection::send(std::span<const uint8_t> bytes) const {
  return ::send(socket_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

bool TcpConnection::wait_readable(const Deadline& deadline) const {
  return await_socket(socket_, POLLIN, deadline);
}

size_t TcpConnection::receive(std::span<uint8_t> buffer) const {
  const ssize_t count = recv(socket_.number(), buffer.data(), buffer.size(), 0);
  return static_cast<size_t>(std::max<ssize_t>(count, 0));
}

bool is_ipv4_host_address(const std::string& text) {
  in_addr address{};
  return inet_pton(AF_INET, text.c_str(), &address) == 1 && address.s_addr != INADDR_ANY;
}

}  // namespace dyno
