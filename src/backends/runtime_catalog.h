#pragma once

#include <vector>

#include "protocol/manifest.h"

namespace dyno {

// The folders that hold runtimes, one in each subfolder: the user's, then those beside the program.
std::vector<Path> runtime_roots();

// The compatible runtime of this backend with the highest rank, then the highest version, then the
// earliest root. Warns of unreadable manifests. With none to choose, throws Unavailable.
Manifest choose_runtime(const std::string& backend,
                        const std::vector<Path>& roots = runtime_roots());

}  // namespace dyno
