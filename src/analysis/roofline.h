#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "model/cost/cost.h"
#include "results/result.h"
#include "results/speed_test.h"

namespace dyno {

// A device's peak rates for the roofline, in bytes or operations per second.
struct Roofs {
  double bytes = 0;
  double float_operations = 0;
  double integer_operations = 0;
  int64_t cache_bytes = 0;
  double bfloat_operations = 0;  // It is zero without a BF16 instruction.
  int reading_threads = 1;       // The peak bandwidth took this many threads.
  double half_operations = 0;    // It is zero on a CPU without fp16 arithmetic.
  bool is_gpu = false;           // Its float operations are then those in fp16.
  // These figures are the maker's, and were not measured.
  bool has_rated_bandwidth = false;
  bool has_rated_floats = false;
  bool has_rated_integers = false;

  // A GPU's arithmetic is infinite if nothing is known to bound it.
  bool knows_arithmetic() const { return std::isfinite(float_operations); }
};

// Takes the fast end of each probe, its 90th percentile, at the best thread count. Gives nothing
// unless bandwidth, fp32 and int8 were all measured.
std::optional<Roofs> roofs_from_probe(const std::vector<Result>& results, int64_t cache_bytes);

struct MachineRoofs {
  std::optional<Roofs> cpu{};
  // The keys are the runtimes' names for the GPU, and its probe_label.
  std::map<std::string, Roofs> gpus{};

  std::optional<Roofs> of(bool on_cpu, const std::string& gpu) const;
};

MachineRoofs machine_roofs(const std::vector<Result>& results, int64_t cache_bytes);

// Gives the roofs of a model of which a GPU reads this share of the bytes, and the CPU the rest.
// The two take turns, and llama.cpp may move any arithmetic to the faster.
Roofs split_roofs(const Roofs& cpu, const Roofs& gpu, double gpu_read_share);

struct Bound {
  double min_seconds;
  bool fits_in_cache;  // Bandwidth then bounds nothing, and only arithmetic counts.
  FixedTest roof;      // This probe test is the binding roof.
};

// `span_bytes` is the working set: all that is read before the same data is read again.
Bound roofline(const Work& work, double span_bytes, const Roofs& roofs);

// Gives a time in microseconds its rates and, with roofs, its ceiling and the roof that binds.
void add_work_metrics(const Work& work, double span_bytes, const std::optional<Roofs>& roofs,
                      Result& result);

// Gives a speed its ceiling and its share of it, and says so if it fits in cache or passes the
// ceiling. `paired_bandwidths` is empty, or has the bytes per second that were read beside each
// sample, which then take the place of the probe's.
void add_ceiling(const SpeedTest& test, const CostModel& cost, const Roofs& roofs, Result& result,
                 const std::vector<double>& paired_bandwidths = {});

// Says whether memory bandwidth, at any plausible value, can bound this work.
bool may_be_bandwidth_bound(const SpeedTest& test, const CostModel& cost, const Roofs& roofs);

// Gives the work of one whole prompt, or of one decode step with a token for each sequence.
ByOperation<Work> pass_work(const SpeedTest& test, const CostModel& cost);

}  // namespace dyno
