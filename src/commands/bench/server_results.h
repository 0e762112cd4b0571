#pragma once

#include <span>
#include <vector>

#include "backends/backend.h"

// Turns the requests that were sent to a server into results. `test` is an index into `tests`.
namespace dyno {

// Adds the requests' token counts and faults to a speed. If no request could be used, the speed
// becomes an error.
void describe_requests(std::span<const Round> rounds, const std::vector<SpeedTest>& tests,
                       size_t test, Result& speed);

// Makes the test's TTFT and whole-reply latency, as copies of `blank`.
std::vector<Result> latency_results(std::span<const Round> rounds,
                                    const std::vector<SpeedTest>& tests, size_t test,
                                    const Result& blank);

}  // namespace dyno
