#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What `tune` says about our kernels' plans. A plan is a kernel with its tile sizes, and a profile
// is a file of the plans that won on one device. tuning_rows.h gives the form in JSON.
namespace dyno {

// How the chosen plan did against an exhaustive search.
struct PlanAudit {
  std::string best_plan;
  double share_of_best = 0;  // This is the chosen plan's speed over the best plan's.
  int64_t candidates = 0;
};

// The plan that the tuner chose for one shape.
struct PlanChoice {
  std::string plan;
  std::string heuristic_plan{};  // An untuned engine would use this plan.
  std::string change{};          // This says how the two differ, and is empty if they do not.
  double heuristic_us = 0;
  double gain = 1;  // This is the chosen plan's speed over the heuristic plan's.
  double tuning_ms = 0;
  int64_t candidates = 0;
  std::string trial{};  // This kernel case was timed; for a large shape it is only a part.
  std::optional<PlanAudit> audit{};

  bool beats_heuristic() const { return !change.empty(); }
};

struct TunedShape {
  std::string result;                  // This is the id of the result that has the shape's time.
  std::optional<PlanChoice> choice{};  // It is absent if the shape failed or was skipped.
};

// Plans are valid only for the device, the instruction set and the thread count that they won on.
struct TunedDevice {
  std::string name;
  std::string instruction_set;
  int64_t threads = 0;

  bool operator==(const TunedDevice&) const = default;
};

// One model's shapes, tuned at one thread count.
struct ModelTuning {
  std::string model;
  TunedDevice device;
  std::vector<TunedShape> shapes{};
  // This is the id of the result that timed a start from the finished profile. It is empty if the
  // tuning did not finish.
  std::string cached_start{};
};

// The plans in one profile, as `tune --show` lists them.
struct ProfileListing {
  std::string path;
  TunedDevice device;
  bool applies = true;  // It is false if the profile is for another device or another build.
  std::vector<TunedShape> shapes{};
};

}  // namespace dyno
