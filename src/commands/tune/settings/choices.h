#pragma once

#include "analysis/prediction/placement.h"
#include "backends/backend.h"
#include "commands/tune/settings/race.h"
#include "hardware/thread_placement.h"

// Which settings are worth trying, and which cannot work.
namespace dyno {

struct SettingsSpace {
  const GgufModel& model;
  Hardware hardware;  // With only the devices that the engine can use.
  ThreadPlacement cores;
  std::vector<int> thread_counts;  // Empty to choose them.
  int prompt_tokens = 0;           // 0 when only decode counts.
  int context = 0;
  bool may_change_accuracy = false;
  bool checks_memory = true;
  mutable std::map<TensorType, CostModel> costs{};  // Those made so far.

  const CostModel& cost_with(TensorType cache_type) const;

  // Those that the backend takes.
  std::vector<SettingChoices> choices(const Backend& backend) const;

  // False for what llama.cpp refuses, or the cost model says cannot fit.
  // Whether the settings leave layers or experts to the CPU beside a GPU.
  bool divides_model(const EngineSettings& settings) const;
  bool allows(const EngineSettings& settings) const;
};

}  // namespace dyno
