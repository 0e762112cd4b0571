#pragma once

#include <memory>

#include "base/os/child_process.h"

// For a sweep that outlives its terminal.
namespace dyno::sweep {

// Forks. The parent gets the child's id. The child gets 0, a session of its own, and `output` as
// its standard output and error. No other thread may be running.
int detach(const Path& output);

// The machine stays awake while the result lives. Null, with a warning, if that cannot be had.
std::unique_ptr<ChildProcess> hold_off_sleep();

}  // namespace dyno::sweep
