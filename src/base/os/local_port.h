#pragma once

namespace dyno {

// A port of this host's loopback that nothing uses at this moment.
int free_local_port();

}  // namespace dyno
