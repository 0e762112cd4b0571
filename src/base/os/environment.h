#pragma once

#include <string>
#include <string_view>

#include "base/os/files.h"

namespace dyno {

// Returns an empty string if the variable is not set.
std::string environment_variable(const char* name);

// This folder holds what users would miss: results and installed runtimes.
Path data_folder();

// This folder holds the tuner's profiles, unless the user names another.
Path profile_folder();

// This folder holds what can be made again: the fingerprint and synthetic models.
Path cache_folder();

// If `path` lies in the data or the cache folder, closes it and that folder to other users.
void keep_private(const Path& path);
// Creates the folder and those above it, and calls keep_private on it.
void create_folders(const Path& folder, std::error_code& failure);

// Replaces a leading "~", which a shell leaves alone after "=" or inside quotes.
Path expand_home(std::string_view path);

}  // namespace dyno
