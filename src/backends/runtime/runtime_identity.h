#pragma once

#include "backends/location.h"
#include "backends/runtime/runtime_process.h"

namespace dyno {

// What a running runtime is: its build, and the files that it has really loaded.
struct RuntimeIdentity {
  protocol::Described described;
  Sha256ByFile sha256_by_file;  // This covers the executable and every shared library.
  Properties settings;          // These go into its results.

  // Warns of a debug build.
  std::vector<Warning> warnings() const;
  // Gives its name for the GPU that does all its work, or an empty string if no one GPU does.
  std::string only_gpu() const;
  Location location() const;
};

RuntimeIdentity identify(RuntimeProcess& process, const Runtime& runtime, const Deadline& deadline);

// Throws if a later process of a run is not the same build as the first.
void require_same_build(const Sha256ByFile& first, const Sha256ByFile& later);

}  // namespace dyno
