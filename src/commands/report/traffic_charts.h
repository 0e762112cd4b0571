#pragma once

#include "base/json.h"
#include "results/run.h"

namespace dyno {

// Adds the charts of a `traffic` run: latency and speed against throughput, and TTFT by turn.
void add_traffic_charts(const Run& run, Json& charts);

}  // namespace dyno
