#pragma once

#include <string>

#include "base/os/files.h"

namespace dyno {

// Both return the digest in lower-case hexadecimal.
std::string sha256_of(std::string_view bytes);
std::string sha256_of_file(const Path& path);

}  // namespace dyno
