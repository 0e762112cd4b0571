#pragma once

#include "runtimes/service/provider.h"

// These functions answer the protocol's `tune` and `profiles` requests.
namespace dyno {

// Tunes the shapes that the profile lacks, and calls `report` before and after each shape.
protocol::Tuned tune_model(const protocol::Tune& request, Provider& provider,
                           const std::function<void(const protocol::Tuning&)>& report);

// Lists the plans of every profile in a folder, after removing the profiles if that was asked for.
protocol::Tuned manage_profiles(const protocol::Profiles& request, Provider& provider);

}  // namespace dyno
