#pragma once

#include <optional>

#include "base/files.h"
#include "measure/result.h"

namespace dyno {

// What `probe` measured, and on which machine.
struct Fingerprint {
  std::string measured;  // A timestamp.
  Properties machine;
  std::vector<Result> results;

  // False when the processor, its usable part or the amount of memory has changed.
  bool describes(const Properties& current) const;
};

// Nothing when the file is absent or damaged. Throws when a newer llm-dyno wrote it.
std::optional<Fingerprint> load_fingerprint(const Path& path);

void save_fingerprint(const Fingerprint& fingerprint, const Path& path);

}  // namespace dyno
