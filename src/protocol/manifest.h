#pragma once

#include <map>
#include <string>

#include "base/os/files.h"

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
  // A llama runtime records the llama.cpp that it was built for, and a hash of its public headers.
  std::string llama_folder{};
  std::string llama_headers_sha256{};
};

Manifest read_manifest(const Path& folder);
Manifest parse_manifest(std::string_view text, const Path& folder);

void write_manifest(const Manifest& manifest);

// Verifies the runtime and copies its files. The copy's manifest is still to be written.
Manifest copy_listed_files(const Manifest& manifest, const Path& folder);

// Says why this host cannot use the runtime. The text is empty if it can.
std::string incompatibility(const Manifest& manifest);

// Returns the executable's path. Throws unless every listed file lies inside the folder and has
// its checksum, the executable is among them, and lib/ holds nothing else.
Path verify_runtime(const Manifest& manifest);

}  // namespace dyno
