#pragma once

#include <vector>

#include "protocol/manifest.h"

namespace dyno {

// The folders that hold runtimes, one in each subfolder: the user's, then those beside the program.
std::vector<Path> runtime_roots();

struct CatalogEntry {
  Manifest manifest;    // Only its folder and id, if it cannot be read.
  std::string problem;  // Why it cannot be used.
};

// The best first: by rank, then by version, then by the earlier root.
std::vector<CatalogEntry> list_runtimes(const std::vector<Path>& roots = runtime_roots());

// The best of this backend that has no problem. Warns of unreadable manifests. With none to
// choose, throws Unavailable.
Manifest choose_runtime(const std::string& backend,
                        const std::vector<Path>& roots = runtime_roots());

// Verifies the runtime in `folder` and copies it to the user's root, in place of one of the same
// id and version. Returns the copy's manifest.
Manifest install_runtime(const Path& folder);

}  // namespace dyno
