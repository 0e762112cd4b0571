#pragma once

#include <string>
#include <vector>

#include "base/os/files.h"

// Patterns are a shell's: '*', '?' and "[a-z]" match neither a slash nor the dot that begins a
// name.
namespace dyno {

bool matches_wildcards(const Path& path, const std::string& pattern);

// The existing paths that match `pattern`, sorted. A relative pattern starts from `folder`, whose
// own name is taken literally.
std::vector<Path> expand_wildcards(const Path& folder, const Path& pattern);

}  // namespace dyno
