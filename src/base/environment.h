#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace dyno {

// Empty when it is not set.
std::string environment_variable(const char* name);

// What users would miss: results and installed runtimes.
Path data_folder();

// Where the tuner's profiles are kept, unless the user names another folder.
Path profile_folder();

// What can be made again: the fingerprint and synthetic models.
Path cache_folder();

// Replaces a leading "~", which a shell leaves alone after "=" or inside quotes.
Path expand_home(std::string_view path);

}  // namespace dyno
