#pragma once

#include <optional>
#include <span>
#include <string>

#include "results/advice.h"
#include "results/open_enum.h"

namespace dyno {

// docs/results.md gives the cause of each.
enum class WarningCode {
  kSwapping,
  kCgroupThrottling,
  kPowerSaving,
  kDrift,
  kCpuSteal,
  kAboveCeiling,
  kAlreadyLoaded,
  kBeyondTraining,
  kBudgetSpent,
  kDebugBuild,
  kDiscardedReplies,
  kDoesNotFit,
  kEstimatedTokens,
  kFailedRequests,
  kFitsInCache,
  kFitted,
  kGarbage,
  kHeldStream,
  kImprecise,
  kLongerPrompt,
  kNoCeiling,
  kOtherLoad,
  kQueuedRequests,
  kRatedBandwidth,
  kRatedCeiling,
  kReadsFromDisk,
  kRpcUnused,
  kServerBusy,
  kServerSettings,
  kShortened,
  kSlowCounter,
  kSmallBuffer,
  kSpeculation,
  kSuspended,
  kTooManyThreads,
  kTuning,
  kUnevenLayout,
  kUnevenTuning,
  kUnknownArchitecture,
  kUnverifiedModel,
  kOther
};

std::string_view name_of(WarningCode code);

// A rule says what a warning implies for the result that carries it.
struct WarningRule {
  WarningCode code = WarningCode::kOther;
  std::string_view name{};
  // The speed is not typical of the engine, so predictions are not calibrated with it.
  bool spoils_calibration = false;
  // The figure would mislead without the warning, so even a summary shows it.
  bool qualifies_figure = false;
  // A warning that explains why a whole run was slow leads to this advice.
  AdviceCode advice_code = AdviceCode::kOther;
  std::string_view advice{};
};

std::span<const WarningRule> warning_rules();

struct Warning {
  OpenEnum<WarningCode> code;
  std::string message;

  // A code that this version does not know implies nothing.
  const WarningRule& rule() const;
};

// Other load, another client of a server, or a suspension can disturb a measurement. The value is
// empty if nothing did.
using Disturbance = std::optional<Warning>;

}  // namespace dyno
