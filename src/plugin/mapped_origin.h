#pragma once

#include <optional>

#include "base/os/files.h"

namespace dyno::plugin {

struct MappedOrigin {
  Path file;
  int64_t offset;
};

// If these bytes are a shared, read-only mapping of a file that is still there: takes them out of
// resident memory, where they can still be read, and says where they come from. Linux only.
std::optional<MappedOrigin> release_mapped_bytes(const void* data, int64_t bytes);

}  // namespace dyno::plugin
