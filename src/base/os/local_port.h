#pragma once

namespace dyno {

// Returns a TCP port on the loopback address that nothing uses at this moment.
int free_local_port();

}  // namespace dyno
