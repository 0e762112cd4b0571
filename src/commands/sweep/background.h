#pragma once

#include <memory>

#include "base/os/child_process.h"

namespace dyno::sweep {

// Keeps the machine awake for as long as the returned process lives. If that is not possible, it
// warns and gives null.
std::unique_ptr<ChildProcess> hold_off_sleep();

}  // namespace dyno::sweep
