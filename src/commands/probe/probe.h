#pragma once

#include "analysis/roofline.h"
#include "hardware/fingerprint.h"
#include "hardware/survey.h"
#include "measure/invocation.h"

namespace dyno {

struct ProbeOutcome {
  Fingerprint fingerprint;
  bool cached = false;
};

enum class Reprobe { kIfStale, kIfStaleOrFailed, kAlways };

// Gives the cached fingerprint if it describes this machine and accepted no more load than is
// accepted now, and otherwise a new one, which is cached. A failed probe of the CPU throws, and
// that of a GPU is a row; neither replaces good figures. One that other load disturbed is returned
// with that mark, and is never cached.
ProbeOutcome obtain_fingerprint(const Machine& machine, Reprobe reprobe, Invocation& invocation);

// Gives the fingerprint's roofs and adds its warnings. If there are none, a warning says why.
MachineRoofs obtain_roofs(const Machine& machine, std::vector<Warning>& warnings,
                          Invocation& invocation);

}  // namespace dyno
