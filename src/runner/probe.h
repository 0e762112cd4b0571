#pragma once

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

}  // namespace dyno
