#pragma once

#include <functional>

#include "compute/engine/cases/device_case.h"
#include "runtimes/service/session.h"

namespace dyno {

// `session` has loaded the model at `path`. It is checked against our engine on a reference device.
std::unique_ptr<DeviceCase> make_model_case(
    const KernelCase& shape, const Path& path, std::unique_ptr<Session> session,
    std::function<std::unique_ptr<Device>()> make_reference);

}  // namespace dyno
