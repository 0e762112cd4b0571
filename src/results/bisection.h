#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "results/open_enum.h"

namespace dyno {

enum class BisectStage { kEnds, kSearch, kConfirmation, kOther };

// What a step found of its commit.
enum class BisectFinding { kSlow, kFast, kUnsure, kSkipped, kOther };

std::string_view name_of(BisectStage stage);
std::string_view name_of(BisectFinding finding);

struct Commit {
  std::string hash;
  std::string subject{};

  std::string short_hash() const { return hash.substr(0, 9); }
};

struct BisectStep {
  OpenEnum<BisectStage> stage;
  Commit commit;
  OpenEnum<BisectFinding> finding;
  // This is the id of the commit's result. The run's comparison of that result has the ratio.
  std::string result{};
  // In a search, this is the bad end's speed over the good one's in the same rounds.
  std::optional<double> bad_ratio{};
};

// What `bisect` found. docs/bisect.md describes each field.
struct Bisection {
  std::string good{};
  std::string bad{};
  std::vector<BisectStep> steps{};
  // The slowdown starts at one of these. There are several only if the others could not be run.
  std::vector<Commit> suspects{};

  const Commit* first_slower() const { return suspects.size() == 1 ? suspects.data() : nullptr; }
};

void to_json(Json& json, const Bisection& bisection);
void from_json(const Json& json, Bisection& bisection);

}  // namespace dyno
