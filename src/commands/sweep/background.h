#pragma once

#include <memory>

#include "base/os/child_process.h"
#include "base/reporter.h"

namespace dyno::sweep {

// Keeps the machine awake for as long as the returned process lives. If that is not possible, it
// warns and gives null.
std::unique_ptr<ChildProcess> hold_off_sleep(Reporter& reporter);

}  // namespace dyno::sweep
