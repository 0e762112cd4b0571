#include "analysis/roofline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "hardware/gpu_ratings.h"
#include "results/device_figures.h"

namespace dyno {
namespace {

// Up to this multiple of the cache, enough of the data may stay there to beat memory's bandwidth.
constexpr double kCacheReach = 2;
constexpr double kNoiseAllowance = 1.05;

struct Peak {
  double value = 0;
  int threads = 1;
};

Peak fastest(const std::vector<Result>& results, FixedTest test) {
  Peak best;
  for (const Result& result : results) {
    if (result.test != test || probe_label::is_gpu(result.label) || result.samples.empty()) {
      continue;
    }
    if (const double value = quantile(result.samples, 0.9); value > best.value) {
      best = {value, static_cast<int>(result.settings.get(setting_key::kThreads).value_or(1))};
    }
  }
  return best;
}

// Gives the ceiling in tokens per second.
double ceiling_of(const SpeedTest& test, const Work& pass, const Roofs& roofs) {
  if (!test.is_prefill()) return test.parallel / roofline(pass, pass.bytes, roofs).min_seconds;
  // Short prompts could share one reading of the weights.
  Work together = pass * test.parallel;
  together.bytes = pass.bytes;
  return 1.0 * test.tokens * test.parallel / roofline(together, pass.bytes, roofs).min_seconds;
}

Warning above_ceiling() {
  return {WarningCode::kAboveCeiling,
          "a speed is above its ceiling: the machine was busier when it was probed, or the engine "
          "uses units that the probe does not. Run 'llm-dyno probe --force' on an idle machine."};
}

// Engines use a GPU's matrix units, and the probe may not. Its peaks are therefore roofs only on a
// GPU that has none, or where they pass the rated ones.
Roofs gpu_roofs(const Result& bandwidth, const std::vector<Result>& results) {
  const bool is_rated = bandwidth.samples.empty();
  Roofs roofs{
      .bytes = 1e9 * (is_rated ? bandwidth.value.value() : quantile(bandwidth.samples, 0.9)),
      .is_gpu = true,
      .has_rated_bandwidth = is_rated};
  bool has_measured_all = false;
  for (const Result& result : results) {
    if (result.label != bandwidth.label || result.unit != Unit::kTeraOpsPerSecond ||
        result.samples.empty()) {
      continue;
    }
    double& peak =
        result.test == FixedTest::kInt8 ? roofs.integer_operations : roofs.float_operations;
    peak = std::max(peak, 1e12 * quantile(result.samples, 0.9));
    has_measured_all = !result.settings.get(setting_key::kMatrixUnits).value_or(true);
  }
  const auto memory_bytes = bandwidth.settings.get(setting_key::kMemoryBytes).value_or(0);
  const RatedGpu* rated = find_rated_gpu(bandwidth.device, static_cast<int64_t>(memory_bytes));
  // Apple gives no figure for the matrix units that its GPUs have from the M5 on.
  if (rated != nullptr && rated->generation->name != "apple-m5") {
    roofs.has_rated_floats = 1e12 * rated->fp16 > roofs.float_operations;
    roofs.has_rated_integers = 1e12 * rated->int8 > roofs.integer_operations;
    roofs.float_operations = std::max(roofs.float_operations, 1e12 * rated->fp16);
    roofs.integer_operations = std::max(roofs.integer_operations, 1e12 * rated->int8);
  } else if (!has_measured_all) {
    roofs.float_operations = roofs.integer_operations = HUGE_VAL;
  }
  return roofs;
}

void warn_if_rated(const Bound& bound, const Roofs& roofs, Result& result) {
  const bool is_bandwidth = bound.roof == FixedTest::kBandwidth;
  const bool has_rated_peak =
      bound.roof == FixedTest::kInt8 ? roofs.has_rated_integers : roofs.has_rated_floats;
  if (!(is_bandwidth ? roofs.has_rated_bandwidth : has_rated_peak)) return;
  result.warnings.push_back(
      {WarningCode::kRatedCeiling,
       is_bandwidth ? "the GPU's ceiling is from its rated bandwidth, which no program reaches. "
                      "'llm-dyno probe' says how to have it measured."
                    : "the GPU's ceiling for arithmetic is from its maker's rated peak."});
}

}  // namespace

Roofs split_roofs(const Roofs& cpu, const Roofs& gpu, double gpu_read_share) {
  Roofs both = gpu;
  both.bytes = 1 / (gpu_read_share / gpu.bytes + (1 - gpu_read_share) / cpu.bytes);
  both.float_operations = std::max(cpu.float_operations, gpu.float_operations);
  both.integer_operations = std::max(cpu.integer_operations, gpu.integer_operations);
  return both;
}

std::optional<Roofs> roofs_from_probe(const std::vector<Result>& results, int64_t cache_bytes) {
  const Peak reading = fastest(results, FixedTest::kBandwidth);
  const Roofs roofs{1e9 * reading.value,
                    1e12 * fastest(results, FixedTest::kFp32).value,
                    1e12 * fastest(results, FixedTest::kInt8).value,
                    cache_bytes,
                    1e12 * fastest(results, FixedTest::kBf16).value,
                    reading.threads,
                    1e12 * fastest(results, FixedTest::kFp16).value};
  if (std::min({roofs.bytes, roofs.float_operations, roofs.integer_operations}) <= 0) {
    return std::nullopt;
  }
  return roofs;
}

std::optional<Roofs> MachineRoofs::of(bool on_cpu, const std::string& gpu) const {
  if (on_cpu) return cpu;
  return gpus.contains(gpu) ? std::optional(gpus.at(gpu)) : std::nullopt;
}

MachineRoofs machine_roofs(const std::vector<Result>& results, int64_t cache_bytes) {
  MachineRoofs roofs{roofs_from_probe(results, cache_bytes)};
  const bool has_second_gpu = std::any_of(results.begin(), results.end(), [](const Result& result) {
    return result.label == probe_label::of_gpu(1);
  });
  for (const Result& result : results) {
    if (!probe_label::is_gpu(result.label) || result.test != FixedTest::kBandwidth ||
        !result.value) {
      continue;
    }
    const Roofs of_gpu = gpu_roofs(result, results);
    for (const std::string& name : {result.label, result.settings.text(setting_key::kRuntimeDevice),
                                    result.settings.text(setting_key::kOtherRuntimeDevice),
                                    std::string(has_second_gpu ? "" : kOnlyGpu)}) {
      if (!name.empty()) roofs.gpus[name] = of_gpu;
    }
  }
  return roofs;
}

Bound roofline(const Work& work, double span_bytes, const Roofs& roofs) {
  const double bfloats =
      roofs.bfloat_operations > roofs.float_operations ? work.bfloat_operations : 0;
  const double bfloat_seconds = bfloats > 0 ? bfloats / roofs.bfloat_operations : 0;
  const double halves = roofs.half_operations > roofs.float_operations ? work.half_operations : 0;
  const double half_seconds = halves > 0 ? halves / roofs.half_operations : 0;
  const double others = std::max(0.0, work.float_operations - bfloats - halves);
  // The probe has no 16-bit test. Such a vector has twice the lanes of F32, and half those of int8.
  const double shorts = roofs.is_gpu ? 0 : std::min(work.short_operations, others);
  const double short_rate =
      std::clamp(roofs.integer_operations, roofs.float_operations, 2 * roofs.float_operations);
  const double floats = (others - shorts) / roofs.float_operations + shorts / short_rate +
                        bfloat_seconds + half_seconds;
  // Quantized weights can be multiplied as floats too, where that is faster.
  const double integers =
      work.integer_operations / std::max(roofs.integer_operations, roofs.float_operations);
  const bool fits = span_bytes <= kCacheReach * static_cast<double>(roofs.cache_bytes);
  if (const double reading = work.bytes / roofs.bytes; !fits && reading > floats + integers) {
    return {reading, false, FixedTest::kBandwidth};
  }
  const bool has_integer_dot = !roofs.is_gpu || roofs.integer_operations > roofs.float_operations;
  if (integers > floats && has_integer_dot) return {floats + integers, fits, FixedTest::kInt8};
  if (roofs.is_gpu || 2 * half_seconds > floats) return {floats + integers, fits, FixedTest::kFp16};
  return {floats + integers, fits,
          2 * bfloat_seconds > floats ? FixedTest::kBf16 : FixedTest::kFp32};
}

void add_work_metrics(const Work& work, double span_bytes, const std::optional<Roofs>& roofs,
                      Result& result) {
  const double seconds = 1e-6 * result.value.value();
  const double operations = work.float_operations + work.integer_operations;
  if (operations <= 0) return;
  result.metrics.set(metric_key::kBytes, work.bytes);
  result.metrics.set(metric_key::kOperations, operations);
  result.metrics.set(metric_key::kGigabytesPerSecond, 1e-9 * work.bytes / seconds);
  result.metrics.set(metric_key::kOperationsPerSecond, operations / seconds);
  if (!roofs) return;
  const Bound bound = roofline(work, span_bytes, *roofs);
  result.ceiling = 1e6 * bound.min_seconds;
  result.metrics.set(metric_key::kRoof, std::string(name_of(bound.roof)));
  result.metrics.set(metric_key::kShareOfRoof, bound.min_seconds / seconds);
  result.metrics.set(metric_key::kFitsInCache, bound.fits_in_cache);
  if (bound.fits_in_cache) {
    result.warnings.push_back(
        {WarningCode::kFitsInCache,
         "work that fits in cache has no bandwidth roof, only an arithmetic one."});
  }
  warn_if_rated(bound, *roofs, result);
  if (bound.min_seconds > kNoiseAllowance * seconds) result.warnings.push_back(above_ceiling());
}

bool may_be_bandwidth_bound(const SpeedTest& test, const CostModel& cost, const Roofs& roofs) {
  Roofs slow_memory = roofs;
  slow_memory.bytes /= 2;
  const Work work = total_of(pass_work(test, cost));
  return roofline(work, work.bytes, slow_memory).roof == FixedTest::kBandwidth;
}

void add_ceiling(const SpeedTest& test, const CostModel& cost, const Roofs& roofs, Result& result,
                 const std::vector<double>& paired_bandwidths) {
  const Work work = total_of(pass_work(test, cost));
  const auto roofs_at = [&](double bandwidth) {
    Roofs paired = roofs;
    paired.bytes = bandwidth;
    return paired;
  };
  const bool is_paired = !paired_bandwidths.empty();
  const Bound bound =
      roofline(work, work.bytes, is_paired ? roofs_at(median(paired_bandwidths)) : roofs);
  if (bound.min_seconds <= 0) return;
  std::vector<double> shares = result.samples;
  for (size_t round = 0; round < shares.size(); ++round) {
    shares[round] /=
        ceiling_of(test, work, is_paired ? roofs_at(paired_bandwidths.at(round)) : roofs);
  }
  // A paired ceiling is the one that gives the median share.
  result.ceiling =
      is_paired ? result.value.value() / median(shares) : ceiling_of(test, work, roofs);
  result.metrics.set(metric_key::kRoof, std::string(name_of(bound.roof)));
  if (is_paired) result.metrics.set(metric_key::kPairedGbps, 1e-9 * median(paired_bandwidths));
  if (const std::optional<Interval> interval = median_interval(shares)) {
    result.metrics.set(metric_key::kShareLow, interval->low);
    result.metrics.set(metric_key::kShareHigh, interval->high);
  }
  if (bound.fits_in_cache) {
    result.warnings.push_back(
        {WarningCode::kFitsInCache,
         fmt::format("much or all of this model fits in the processor's {} of cache, so memory "
                     "bandwidth sets no ceiling. Use a larger model to measure it.",
                     format_bytes(roofs.cache_bytes))});
  }
  warn_if_rated(bound, roofs, result);
  if (result.value > kNoiseAllowance * *result.ceiling) result.warnings.push_back(above_ceiling());
}

ByOperation<Work> pass_work(const SpeedTest& test, const CostModel& cost) {
  return test.is_prefill() ? cost.forward_parts(test.tokens, test.depth)
                           : cost.decode_step_parts(test.tokens, test.depth, test.parallel);
}

}  // namespace dyno
