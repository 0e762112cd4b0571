#pragma once

#include <optional>

#include "base/os/files.h"
#include "hardware/gpu.h"
#include "results/result.h"

namespace dyno {

// What `probe` measured, and on which machine.
struct Fingerprint {
  std::string measured;  // This is the UTC timestamp of the probe.
  Properties machine;
  std::vector<Result> results;
  std::vector<Gpu> gpus{};    // These are the GPUs that the hardware survey found.
  std::string gpu_runtime{};  // This names the runtime that probed the GPUs.

  // Returns false if the processor, its usable part or the amount of memory has changed.
  bool describes(const Properties& current) const;
  // Returns false if the number of GPUs has changed, or one's name, memory size or unified flag.
  bool has_gpus(const std::vector<Gpu>& current) const;
  bool has_failure() const;
  // Whether the load was checked while every figure was measured, and found harmless.
  bool is_undisturbed() const;
};

// Returns nothing if the file is absent or damaged. Throws if a newer llm-dyno wrote it.
std::optional<Fingerprint> load_fingerprint(const Path& path);

void save_fingerprint(const Fingerprint& fingerprint, const Path& path);

}  // namespace dyno
