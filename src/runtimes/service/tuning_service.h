#pragma once

#include "runtimes/service/provider.h"

// The requests that tune, and those that manage profiles.
namespace dyno {

// Calls `report` before and after each shape.
protocol::Tuned tune_model(const protocol::Tune& request, Provider& provider,
                           const std::function<void(const protocol::Tuning&)>& report);

protocol::Tuned manage_profiles(const protocol::Profiles& request, Provider& provider);

}  // namespace dyno
