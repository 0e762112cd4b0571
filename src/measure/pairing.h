#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/spec.h"

// Decides which subject of a run is compared with which. docs/comparing.md states the rule.
namespace dyno {

// What a comparison can do to the run that makes it.
enum class PairingRole {
  // The verdict is only shown. Adding such a comparison changes nothing about the other roles.
  kAdvisory,
  // The comparison satisfies --compare, and a candidate that looks slower is not saved as a
  // baseline.
  kPrimary,
  // It is primary, and under --compare a slowdown is also confirmed and then fails the run.
  kGating
};

struct Pairing {
  size_t baseline;  // This is an index into the run's subjects.
  PairingRole role;

  bool operator==(const Pairing&) const = default;
};

// A subject's possible baselines, in order of preference. It is compared with the first that runs.
using Baselines = std::vector<Pairing>;

// What the pairing rule needs to know about a subject.
struct Participant {
  std::string label;
  BackendSpec spec;
  Role role = Role::kSubject;
  // If it is another subject with our plug-in loaded, this is the label of that subject.
  std::string plain_twin{};
};

struct PairingPolicy {
  // The role of a comparison between two kinds of backend. Without one they are not compared.
  std::optional<PairingRole> across_kinds{};
  // If set, llama.cpp is the baseline across kinds, wherever it stands among the subjects.
  bool prefers_llama_cpp = false;
  // The label that --against names.
  std::optional<std::string> against{};
};

// Gives each spec its label: the user's NAME, or else its own name, numbered where that repeats.
std::vector<std::string> labels_of(const std::vector<BackendSpec>& specs);

// Returns each participant's baselines:
//  - a plug-in twin has its plain twin;
//  - any other subject has the one that --against names, then the earlier ones of its own kind, and
//    then the earlier ones of other kinds.
// Only the first choice can have a role above kAdvisory. It throws UsageError if two participants
// have one label, or if --against cannot be followed.
std::vector<Baselines> pair_up(const std::vector<Participant>& participants,
                               const PairingPolicy& policy);

}  // namespace dyno
