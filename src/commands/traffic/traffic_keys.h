#pragma once

#include "results/properties.h"

// The keys that only `traffic` writes and reads. docs/results.md describes each one.
namespace dyno::traffic_key {

inline constexpr Key<std::string> kWorkload{"workload"};
inline constexpr Key<int64_t> kTurn{"turn"};
inline constexpr Key<double> kMaxTtftMs{"max_ttft_ms"};
inline constexpr Key<double> kMinSpeed{"min_speed"};

inline constexpr Key<double> kP10{"p10"};
inline constexpr Key<double> kP90{"p90"};
inline constexpr Key<double> kP99{"p99"};
inline constexpr Key<double> kMean{"mean"};
inline constexpr Key<int64_t> kFailed{"failed"};
inline constexpr Key<double> kShareWithinLimits{"share_within_limits"};
inline constexpr Key<int64_t> kLongestContext{"longest_context"};
inline constexpr Key<double> kLateMs{"late_ms"};
inline constexpr Key<double> kLatencyMs{"latency_ms"};
inline constexpr Key<bool> kIsKnee{"knee"};
inline constexpr Key<bool> kIsLowerBound{"lower_bound"};
inline constexpr Key<bool> kIsConfirmed{"confirmed"};
inline constexpr Key<int64_t> kLostTurns{"lost_turns"};
inline constexpr Key<double> kLostTokens{"lost_tokens"};
inline constexpr Key<double> kLostMs{"lost_ms"};

// These are the values of setting_key::kTurns.
inline constexpr const char* kFirstTurns = "first";
inline constexpr const char* kLaterTurns = "later";

}  // namespace dyno::traffic_key
