#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "commands/traffic/figures.h"
#include "measure/power.h"

// What a `traffic` run keeps of each backend, and the results that it makes of that.
namespace dyno::traffic {

// One figure that each round gives.
struct Measure {
  FixedTest test;
  Unit unit;
  const char* turns = nullptr;
  // The figure is the median of these, which also give its percentiles. Otherwise it is a `total`.
  std::vector<double> Figures::*values = nullptr;
  std::optional<double> (*total)(const Figures&) = nullptr;

  std::optional<double> of(const Figures& figures) const;
};

// Backends are compared on the first kComparedMeasures of these.
std::span<const Measure> measures();
inline constexpr size_t kComparedMeasures = 4;

// All the trials of one backend at one load.
struct LoadRecord {
  Figures pooled;
  // Each round has a value or a gap for each of measures().
  std::vector<std::vector<std::optional<double>>> rounds;
  std::map<std::string, std::vector<EnergySample>> energy;  // The key is the phase.
  Round setup;
  Disturbance disturbance;
};

struct Capacity {
  Load load;
  bool is_lower_bound = false;
  bool is_confirmed = false;
};

struct BackendRecord {
  std::map<Load, LoadRecord> loads;
  std::optional<Capacity> capacity;
  ServerRoom room;
  double seconds_per_prompt_token = 0;
};

// Gives the load with the most throughput for its latency, if the loads go on beyond it.
std::optional<Load> find_knee(const BackendRecord& record);

// Gives the results of one load, each of which starts as a copy of `blank`.
std::vector<Result> load_results(Result blank, const Load& load, const LoadRecord& record,
                                 bool is_knee);

// Says in plain words what one backend's figures come to.
std::vector<Advice> advise_on_traffic(const std::string& label, const BackendRecord& record,
                                      const Limits& limits);

}  // namespace dyno::traffic
