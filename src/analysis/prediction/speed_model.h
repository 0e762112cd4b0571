#pragma once

#include "analysis/prediction/hardware.h"
#include "analysis/prediction/work_terms.h"

// How long each term of a pass usually takes, before anything is known of this very machine.
namespace dyno {

// llama.cpp's, unless `is_our_engine`, which runs only on a CPU.
Terms usual_seconds(const Terms& work, const HardwareDevice& device, SpeedTest::Phase phase,
                    bool is_our_engine);

// The factor, either way, within which nine in ten such estimates have been.
double usual_error_factor(const Terms& work, const HardwareDevice& device, SpeedTest::Phase phase);

}  // namespace dyno
