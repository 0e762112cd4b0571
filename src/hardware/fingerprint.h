#pragma once

#include <optional>

#include "base/os/files.h"
#include "hardware/gpu.h"
#include "results/result.h"

namespace dyno {

// What `probe` measured, and on which machine.
struct Fingerprint {
  std::string measured;  // A timestamp.
  Properties machine;
  std::vector<Result> results;
  std::vector<Gpu> gpus{};    // As the survey found them.
  std::string gpu_runtime{};  // What they were probed with.

  // False when the processor, its usable part or the amount of memory has changed.
  bool describes(const Properties& current) const;
  // False when their number has changed, or a name, a memory size or a unified flag.
  bool has_gpus(const std::vector<Gpu>& current) const;
  bool has_failure() const;
  // Whether the load was checked while every figure was measured, and found harmless.
  bool is_undisturbed() const;
};

// Nothing when the file is absent or damaged. Throws when a newer llm-dyno wrote it.
std::optional<Fingerprint> load_fingerprint(const Path& path);

void save_fingerprint(const Fingerprint& fingerprint, const Path& path);

}  // namespace dyno
