#pragma once

#include <string_view>

#include "results/open_enum.h"

// These enums describe a result and a run. docs/results.md lists their names in JSON.
namespace dyno {

enum class Status { kOk, kUnavailable, kError, kTimeout, kSkipped };

std::string_view status_name(Status status);
// An unknown name is read as an error.
Status parse_status(std::string_view name);

enum class ResultKind {
  kBench,
  kProbe,
  kKernel,
  kTune,
  kPredict,
  kProfile,
  kEval,
  kTraffic,
  kBisect,
  kOther
};

// The basis says where a figure came from.
enum class Basis { kMeasured, kCalibrated, kEstimated, kImported, kOther };

enum class Unit {
  kTokensPerSecond,
  kGigabytesPerSecond,
  kTeraOpsPerSecond,
  kMilliseconds,
  kMicroseconds,
  kBytes,
  kTokens,
  kPercent,
  kPerplexity,
  kNats,
  kRequestsPerSecond,
  kUsers,
  kJoulesPerToken,
  kWatts,
  kOther
};

// A time is better when it is lower, and its reciprocal is a speed.
bool is_time(const OpenEnum<Unit>& unit);

// A saved baseline is an earlier build of our runtime, run again beside the present one.
enum class Role { kSubject, kSavedBaseline };

// This says which command made a run.
enum class RunCommand {
  kBench,
  kBisect,
  kCheckup,
  kCompare,
  kImport,
  kKernels,
  kPredict,
  kProbe,
  kSweep,
  kTraffic,
  kTune,
  kOther
};

std::string_view name_of(ResultKind kind);
std::string_view name_of(Basis basis);
std::string_view name_of(Unit unit);
std::string_view name_of(RunCommand command);

}  // namespace dyno
