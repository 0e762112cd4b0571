#pragma once

#include "analysis/prediction/hardware.h"
#include "analysis/prediction/work_terms.h"
#include "backends/capabilities.h"

// The speed model is the prior: it says how long each term of a forward pass typically takes,
// before any run on this machine calibrates it.
namespace dyno {

// Gives each term's time. Our CPU engine has weights of its own; all other backends get
// llama.cpp's.
Terms prior_seconds(const Terms& work, const HardwareDevice& device, SpeedTest::Phase phase,
                    const Capabilities& backend);

// Nine in ten such estimates have been within this factor of the measured speed, either way.
double prior_error_factor(const Terms& work, const HardwareDevice& device, SpeedTest::Phase phase);

}  // namespace dyno
