#pragma once

#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dyno/plans.h"

// The autotuner chooses kernel plans by measurement, once for each device and shape, and keeps them
// in a file called a profile. It is not tied to any device. docs/tuning.md describes the method,
// and examples/own_kernel.cc shows how to use it.
namespace dyno {

// A profile is used only on a device that matches in every one of these fields.
struct DeviceIdentity {
  std::string name{};
  std::string instruction_set{};  // For a GPU, this is its compute capability.
  int cores = 0;                  // For a GPU, this counts its multiprocessors.
  int64_t memory_bytes = 0;
  int threads = 0;
  std::string kernel_set{};  // This is any text that changes when the kernels do.

  bool operator==(const DeviceIdentity&) const = default;
};

enum class TuningMode {
  kDisabled,  // The tuner gives only heuristic and explicit plans.
  kCached,    // It reads the profile, and measures nothing.
  kStartup,   // It also measures what the profile lacks, until finish_startup().
};

struct TunerOptions {
  TuningMode mode = TuningMode::kStartup;
  // Profiles are kept in this folder. If it is empty, plans last only as long as the tuner.
  std::filesystem::path folder{};
  // All the measuring at startup shares this budget.
  double budget_seconds = 5;
  // This is called with no lock held. By default, warnings go to standard error.
  std::function<void(const std::string&)> on_warning{};
  // If set, tune() runs each race through it. It may run the race more than once, and returns false
  // if the last run's timings must not be kept, as when the machine was busy.
  std::function<bool(const std::function<void()>& race)> supervise{};
  // This is how many CPUs' worth of other load `supervise` accepts, or 0 if unknown. It is stored
  // with each plan, and startup measures again those that were chosen under a higher tolerance.
  double tolerated_load = 0;
};

enum class PlanSource { kHeuristic, kExplicit, kMeasuredAtStartup, kMeasuredAndCached };

struct Choice {
  Plan plan{};
  PlanSource source = PlanSource::kHeuristic;
};

// A trial is a request with its data set up, ready to run with any of its candidate plans. If one
// of its functions throws, that candidate is dropped.
struct Trial {
  std::vector<Plan> candidates{};  // The first is the heuristic, which is the default plan.
  // Runs the plan once, and compares its answer with a reference.
  std::function<bool(const Plan&)> is_correct{};
  // Times one run of the plan. Weights that come from DRAM in real use must not be in cache here.
  std::function<double(const Plan&)> sample_seconds{};
  // If only a part of the request is timed, this says which part.
  std::string description{};
};

// The outcome of tuning one request.
struct Finding {
  // The winner is the heuristic, unless another plan was 3% faster on fresh samples.
  Plan winner{};
  Plan heuristic{};
  double seconds = 0;  // The winner's median time.
  double heuristic_seconds = 0;
  double gain = 1;  // The winner's speed over the heuristic's, as the median of paired samples.
  double tuning_seconds = 0;
  int candidates = 0;
  std::string trial{};
  // These are the winner's samples. A profile does not keep them.
  std::vector<double> samples_seconds{};
  // This is TunerOptions::tolerated_load at the time of the measurement.
  double tolerated_load = 0;
};

// All member functions are thread-safe.
class Tuner {
 public:
  // Says whether the caller can run a plan. A plan that it cannot run causes a warning, and is
  // treated as missing.
  using KnowsPlan = std::function<bool(const Plan&)>;

  // Reads the device's profile. A missing, damaged or newer file does not make it throw.
  Tuner(DeviceIdentity device, TunerOptions options);
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;
  ~Tuner();

  // Returns an explicit plan, or else a measured one, or else `heuristic`. It never measures, and
  // never waits for a thread that does.
  Choice lookup(const Request& request, const Plan& heuristic, const KnowsPlan& knows = {});
  // Returns what was measured for the request, by this process or an earlier one.
  std::optional<Finding> finding(const Request& request) const;

  // Returns the measured plans of all requests.
  std::vector<Plan> winners() const;

  // Fixes a request's plan. An explicit plan is used in every mode, and is never tuned or stored.
  void set_explicit(const Request& request, const Plan& plan);

  // Returns true to exactly one caller, who must then measure the request and call record() or
  // abandon(). It returns false if the request has a plan, startup is over or the budget is spent.
  bool claim(const Request& request);
  // Charges the finding's tuning_seconds to the budget, and merges it into the profile on disk.
  void record(const Request& request, const Finding& finding);
  // Gives up on a request. It keeps its heuristic, and cannot be claimed again from this tuner.
  void abandon(const Request& request, double spent_seconds);

  // Claims the request, calls `prepare`, races the candidates and records the winner. It returns
  // whether a finding was recorded. The race aims to end after `wanted_seconds`, and gives up at
  // the end of the budget. If `prepare` throws or the heuristic's own answer is wrong, it abandons
  // the request and throws.
  bool tune(const Request& request, const std::function<Trial()>& prepare,
            double wanted_seconds = std::numeric_limits<double>::infinity());

  // Ends startup. From then on nothing is claimed, prepared or measured.
  void finish_startup();

  // Returns what is left of the budget, or 0 outside startup.
  double remaining_seconds() const;
  // The path is empty if the options name no folder.
  std::filesystem::path profile_path() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct StoredProfile {
  std::filesystem::path path{};
  DeviceIdentity device{};
  std::map<std::string, Finding> findings{};  // The key is the request's description.
  std::string fault{};                        // If the file cannot be used, this says why.
};

// Returns the folder in which the llm-dyno command keeps its profiles.
std::filesystem::path default_profile_folder();

// Lists the profiles of every device in the folder.
std::vector<StoredProfile> list_profiles(const std::filesystem::path& folder);
// Removes the folder's profiles and no other file, and returns how many it removed. It throws if
// one cannot be removed.
int clear_profiles(const std::filesystem::path& folder);

}  // namespace dyno
