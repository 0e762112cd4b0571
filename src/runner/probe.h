#pragma once

#include "analysis/roofline.h"
#include "hardware/fingerprint.h"
#include "hardware/survey.h"

namespace dyno {

struct ProbeOutcome {
  Fingerprint fingerprint;
  bool cached = false;
};

// The cached fingerprint if it describes this machine, and otherwise a new one, which is cached.
// A failed probe throws and leaves the cache as it was.
ProbeOutcome obtain_fingerprint(const Machine& machine, bool force);

// The fingerprint's roofs. Adds its warnings, or else why there are no roofs.
std::optional<Roofs> obtain_roofs(const Machine& machine, std::vector<Warning>& warnings);

}  // namespace dyno
