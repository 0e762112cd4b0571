#include "base/os/local_port.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/error.h"
#include "base/os/files.h"

namespace dyno {

int free_local_port() {
  const FileDescriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in place{};
  place.sin_family = AF_INET;
  place.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof place;
  auto* any = reinterpret_cast<sockaddr*>(&place);
  if (bind(listener.number(), any, size) != 0 || getsockname(listener.number(), any, &size) != 0) {
    throw Error("cannot find a free local port: {}", describe_errno(errno));
  }
  return ntohs(place.sin_port);
}

}  // namespace dyno
