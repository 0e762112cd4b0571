#pragma once

#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dyno/plans.h"

// Chooses plans by measurement, once for each device and shape, and keeps them in a profile. It
// knows no particular device. docs/tuning.md has the method, and examples/own_kernel.cc a use.
namespace dyno {

// A profile serves only a device that is the same in all of this.
struct DeviceIdentity {
  std::string name{};
  std::string instruction_set{};  // Or the compute capability.
  int cores = 0;                  // Or multiprocessors.
  int64_t memory_bytes = 0;
  int threads = 0;
  std::string kernel_set{};  // Any text that changes when the kernels do.

  bool operator==(const DeviceIdentity&) const = default;
};

enum class TuningMode {
  kDisabled,  // Heuristic and explicit plans only.
  kCached,    // Reads the profile, and measures nothing.
  kStartup,   // Also measures what the profile lacks, until finish_startup().
};

struct TunerOptions {
  TuningMode mode = TuningMode::kStartup;
  std::filesystem::path folder{};  // Of profiles. Without one, plans last as long as the tuner.
  double budget_seconds = 5;       // For all of startup's measuring.
  // Called with no lock held. By default, warnings go to standard error.
  std::function<void(const std::string&)> on_warning{};
  // If set, tune() runs each race through it. It may run the race more than once, and returns false
  // if the last run's timings must not be kept, as when the machine was busy.
  std::function<bool(const std::function<void()>& race)> supervise{};
  // How many CPUs' worth of other work `supervise` accepts, or 0 if that is not known. It is stored
  // with each plan, and startup measures again those that were chosen under a higher tolerance.
  double tolerated_load = 0;
};

enum class PlanSource { kHeuristic, kExplicit, kMeasuredAtStartup, kMeasuredAndCached };

struct Choice {
  Plan plan{};
  PlanSource source = PlanSource::kHeuristic;
};

// A request, ready to be run with any of its candidates. A call that throws drops that candidate.
struct Trial {
  std::vector<Plan> candidates{};  // The first is the heuristic.
  // Runs the plan once, and compares its answer with a reference.
  std::function<bool(const Plan&)> is_correct{};
  // The seconds of one run. Weights that come from memory in real use must be cold here too.
  std::function<double(const Plan&)> sample_seconds{};
  std::string description{};  // Of what is timed, if that is only a part of the request.
};

// What a race found.
struct Finding {
  Plan winner{};  // The heuristic, unless another was 3% faster on fresh samples.
  Plan heuristic{};
  double seconds = 0;  // The winner's median.
  double heuristic_seconds = 0;
  double gain = 1;  // The median ratio of their speeds, pair by pair.
  double tuning_seconds = 0;
  int candidates = 0;
  std::string trial{};
  std::vector<double> samples_seconds{};  // The winner's. A profile does not keep them.
  double tolerated_load = 0;              // That of the TunerOptions under which it was measured.
};

// Any thread may call any of this at any time.
class Tuner {
 public:
  // Whether the caller can run a plan. One that it cannot is warned of, and counts as missing.
  using KnowsPlan = std::function<bool(const Plan&)>;

  // Reads the device's profile. No state of that file makes it throw.
  Tuner(DeviceIdentity device, TunerOptions options);
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;
  ~Tuner();

  // An explicit plan, or else a measured one, or else `heuristic`. It never measures, and never
  // waits for a thread that does.
  Choice lookup(const Request& request, const Plan& heuristic, const KnowsPlan& knows = {});
  // What was measured for it, now or before.
  std::optional<Finding> finding(const Request& request) const;

  // The measured plans of all requests.
  std::vector<Plan> winners() const;

  // Used in every mode, never tuned and never stored.
  void set_explicit(const Request& request, const Plan& plan);

  // True for exactly one caller, who is to measure the request and record() or abandon() it. Never
  // true for one that has a plan, outside startup, or once the budget is spent.
  bool claim(const Request& request);
  // Charges its tuning_seconds to the budget, and merges it into the profile on disk.
  void record(const Request& request, const Finding& finding);
  // It keeps its heuristic, and is not claimed again from this tuner.
  void abandon(const Request& request, double spent_seconds);

  // Claims, calls `prepare`, races and records; false unless it recorded. The race aims to end
  // after `wanted_seconds`, and gives up at the end of the budget. If `prepare` throws or the
  // heuristic's own answer is wrong, it abandons the request and throws.
  bool tune(const Request& request, const std::function<Trial()>& prepare,
            double wanted_seconds = std::numeric_limits<double>::infinity());

  // From now on nothing is claimed, prepared or measured.
  void finish_startup();

  // Of the budget; 0 outside startup.
  double remaining_seconds() const;
  // Empty without a folder.
  std::filesystem::path profile_path() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct StoredProfile {
  std::filesystem::path path{};
  DeviceIdentity device{};
  std::map<std::string, Finding> findings{};  // By the request's description.
  std::string fault{};                        // Why it cannot be used, if so.
};

// The folder that the llm-dyno command uses.
std::filesystem::path default_profile_folder();

// Of every device.
std::vector<StoredProfile> list_profiles(const std::filesystem::path& folder);
// Removes profiles and nothing else, and returns how many. Throws if one cannot be removed.
int clear_profiles(const std::filesystem::path& folder);

}  // namespace dyno
