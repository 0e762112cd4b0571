#pragma once

#include <vector>

#include "backends/engine_settings.h"

namespace dyno::sweep {

// This is the one setting of a plan that is the sweep's own, and that no program is given.
inline constexpr const char* kDeadlineSetting = "deadline_secs";

// Lists the settings that a plan may hold.
inline const std::vector<EngineSetting>& plan_settings() {
  static const std::vector<EngineSetting> settings = [] {
    std::vector<EngineSetting> all(std::begin(kEngineSettings), std::end(kEngineSettings));
    std::erase_if(all, [](const EngineSetting& one) {
      return one.use == EngineSetting::Use::kSearch || one.use == EngineSetting::Use::kServerSearch;
    });
    all.push_back({kDeadlineSetting, EngineSetting::Use::kWork, EngineSetting::Type::kCount, 1});
    return all;
  }();
  return settings;
}

}  // namespace dyno::sweep
