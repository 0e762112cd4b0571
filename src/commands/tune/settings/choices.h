#pragma once

#include "analysis/prediction/placement.h"
#include "backends/backend.h"
#include "commands/tune/settings/drafts.h"
#include "commands/tune/settings/race.h"
#include "hardware/thread_placement.h"

namespace dyno {

// The space says which settings are worth trying, and which cannot work.
struct SettingsSpace {
  const GgufModel& model;
  Hardware hardware;  // It has only the devices that the engine can use.
  ThreadPlacement cores;
  std::vector<int> thread_counts;  // If it is empty, they are chosen from `cores`.
  int prompt_tokens = 0;           // It is 0 when only decode counts.
  int context = 0;
  bool may_change_accuracy = false;
  bool checks_memory = true;
  int users = 0;  // It is 0 unless the work is conversations, which a server's own settings affect.
  std::vector<Drafter> drafters{};
  mutable std::map<TensorType, CostModel> costs{};  // cost_with() caches its models here.

  const CostModel& cost_with(TensorType cache_type) const;

  // Gives the choices among those settings that the backend takes.
  std::vector<SettingChoices> choices(const Backend& backend) const;

  // Tells whether the settings leave layers or experts to the CPU beside a GPU.
  bool splits_model(const EngineSettings& settings) const;

  // This is false for settings with which the cost model says that the model cannot fit.
  bool allows(const EngineSettings& settings) const;
};

}  // namespace dyno
