#include "results/warning.h"

#include <iterator>

namespace dyno {
namespace {

// Advice is given in this order.
constexpr WarningRule kWarningRules[] = {
    {.code = WarningCode::kSwapping,
     .name = "swapping",
     .spoils_calibration = true,
     .advice_code = AdviceCode::kSwapping,
     .advice = "The system swapped during the run, and a disk is far slower than memory. Close "
               "other programs, or use a smaller quant."},
    {.code = WarningCode::kCgroupThrottling,
     .name = "cgroup-throttling",
     .spoils_calibration = true,
     .advice_code = AdviceCode::kThrottling,
     .advice = "The CPU quota held threads back. Use fewer threads, or raise the quota."},
    {.code = WarningCode::kPowerSaving,
     .name = "power-saving",
     .advice_code = AdviceCode::kThrottling,
     .advice = "A power-saving setting holds the clock down. Choose the performance profile."},
    {.code = WarningCode::kDrift,
     .name = "drift",
     .advice_code = AdviceCode::kDrift,
     .advice = "The machine's speed drifted during the run. A run with --cooldown 10 shows whether "
               "heat is why."},
    {.code = WarningCode::kCpuSteal,
     .name = "cpu-steal",
     .advice_code = AdviceCode::kThrottling,
     .advice = "The hypervisor took CPU time away. Use dedicated cores."},
    {.code = WarningCode::kAboveCeiling, .name = "above-ceiling", .qualifies_figure = true},
    {.code = WarningCode::kAlreadyLoaded, .name = "already-loaded"},
    {.code = WarningCode::kBeyondTraining, .name = "beyond-training"},
    {.code = WarningCode::kBudgetSpent, .name = "budget-spent"},
    {.code = WarningCode::kDebugBuild,
     .name = "debug-build",
     .spoils_calibration = true,
     .qualifies_figure = true},
    {.code = WarningCode::kDiscardedReplies, .name = "discarded-replies"},
    {.code = WarningCode::kDoesNotFit, .name = "does-not-fit"},
    {.code = WarningCode::kEstimatedTokens, .name = "estimated-tokens", .qualifies_figure = true},
    {.code = WarningCode::kFailedRequests, .name = "failed-requests", .qualifies_figure = true},
    {.code = WarningCode::kFitsInCache,
     .name = "fits-in-cache",
     .spoils_calibration = true,
     .qualifies_figure = true},
    {.code = WarningCode::kFitted, .name = "fitted"},
    {.code = WarningCode::kGarbage, .name = "garbage", .spoils_calibration = true},
    {.code = WarningCode::kHeldStream, .name = "held-stream", .qualifies_figure = true},
    {.code = WarningCode::kImprecise, .name = "imprecise"},
    {.code = WarningCode::kLongerPrompt, .name = "longer-prompt"},
    {.code = WarningCode::kNoCeiling, .name = "no-ceiling", .qualifies_figure = true},
    {.code = WarningCode::kOtherLoad, .name = "other-load"},
    {.code = WarningCode::kQueuedRequests, .name = "queued-requests"},
    {.code = WarningCode::kRatedBandwidth, .name = "rated-bandwidth"},
    {.code = WarningCode::kRatedCeiling, .name = "rated-ceiling", .qualifies_figure = true},
    {.code = WarningCode::kReadsFromDisk,
     .name = "reads-from-disk",
     .spoils_calibration = true,
     .qualifies_figure = true,
     .advice_code = AdviceCode::kSwapping,
     .advice = "The model is larger than free memory, and a disk is far slower than memory. Close "
               "other programs, or use a smaller quant."},
    {.code = WarningCode::kRpcUnused, .name = "rpc-unused"},
    {.code = WarningCode::kServerBusy, .name = "server-busy"},
    {.code = WarningCode::kServerSettings, .name = "server-settings"},
    {.code = WarningCode::kShortened, .name = "shortened"},
    {.code = WarningCode::kSlowCounter, .name = "slow-counter"},
    {.code = WarningCode::kSmallBuffer, .name = "small-buffer"},
    {.code = WarningCode::kSpeculation,
     .name = "speculation",
     .spoils_calibration = true,
     .qualifies_figure = true},
    {.code = WarningCode::kSuspended, .name = "suspended"},
    {.code = WarningCode::kTooManyThreads, .name = "too-many-threads"},
    {.code = WarningCode::kTuning, .name = "tuning"},
    {.code = WarningCode::kUnevenLayout, .name = "uneven-layout"},
    {.code = WarningCode::kUnevenTuning, .name = "uneven-tuning"},
    {.code = WarningCode::kUnknownArchitecture,
     .name = "unknown-architecture",
     .qualifies_figure = true},
    {.code = WarningCode::kUnverifiedModel, .name = "unverified-model", .qualifies_figure = true},
    {}};

constexpr bool has_a_rule_for_each_code_in_order() {
  for (size_t index = 0; index < std::size(kWarningRules); ++index) {
    if (kWarningRules[index].code != static_cast<WarningCode>(index)) return false;
  }
  return true;
}
static_assert(has_a_rule_for_each_code_in_order());

}  // namespace

std::span<const WarningRule> warning_rules() {
  return kWarningRules;
}

std::string_view name_of(WarningCode code) {
  return kWarningRules[static_cast<size_t>(code)].name;
}

const WarningRule& Warning::rule() const {
  return kWarningRules[static_cast<size_t>(code.value())];
}

}  // namespace dyno
