#pragma once

#include <string>

#include "results/open_enum.h"

namespace dyno {

// docs/predicting.md and docs/results.md give the evidence behind each code.
enum class AdviceCode {
  // `bench` gives these about one backend.
  kRoof,
  kNearRoof,
  kNoVectorInstructions,
  kTooManyThreads,
  kTooFewThreads,
  kPartialOffload,
  kGpuUnused,
  kPlugin,
  kKvCache,
  kLayout,
  kDifferentTests,
  // `bench` gives this about several quants.
  kQuant,
  // `bench` gives these about the machine.
  kSwapping,
  kThrottling,
  kDrift,
  kOtherLoad,
  // `traffic` gives these. A settings search gives the last too.
  kCapacity,
  kKnee,
  kLostCache,
  kSpeculation,
  // `probe` says which energy counters it can read, and what would enable the others.
  kEnergyCounters,
  // A settings search gives one of these as its conclusion.
  kBetterSettings,
  kDefaultsStand,
  kUnconfirmed,
  kNoSettings,
  // These say how to use the settings that a search chose.
  kModelfile,
  kCommand,
  // A sweep gives this when an environment variable overrode its plan.
  kOverridden,
  kOther
};

std::string_view name_of(AdviceCode code);

// A conclusion about a run, in plain words.
struct Advice {
  OpenEnum<AdviceCode> code;
  std::string label;    // This names the backend concerned, and is empty for the whole machine.
  std::string message;  // Any lines after the first are text to type or to save.
};

}  // namespace dyno
