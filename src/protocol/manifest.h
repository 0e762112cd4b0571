#pragma once

#include <map>
#include <string>

#include "base/files.h"

namespace dyno {

// A runtime's manifest.json. Paths in it are relative to its folder.
struct Manifest {
  Path folder{};
  std::string id{};
  std::string version{};
  int protocol = 0;
  std::string operating_system{};
  std::string architecture{};
  std::string backend{};
  int rank = 0;
  std::string executable{};
  std::map<std::string, std::string> sha256_by_file{};
};

Manifest read_manifest(const Path& folder);

void write_manifest(const Manifest& manifest);

// Why this host cannot use the runtime; empty when it can.
std::string incompatibility(const Manifest& manifest);

// Returns the executable's path. Throws unless every listed file lies inside the folder and has
// its checksum, the executable is among them, and lib/ holds nothing else.
Path verify_runtime(const Manifest& manifest);

}  // namespace dyno
