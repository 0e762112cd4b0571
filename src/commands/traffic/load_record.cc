#include "commands/traffic/load_record.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "commands/traffic/traffic_keys.h"

namespace dyno::traffic {
namespace {

constexpr int kMaxStoredTurns = 64;

std::optional<double> percent(double part, double whole) {
  return whole > 0 ? std::optional(100 * part / whole) : std::nullopt;
}

constexpr Measure kMeasures[] = {
    {FixedTest::kTtft, Unit::kMilliseconds, traffic_key::kFirstTurns, &Figures::first_ttft_ms},
    {FixedTest::kTtft, Unit::kMilliseconds, traffic_key::kLaterTurns, &Figures::later_ttft_ms},
    {FixedTest::kDecode, Unit::kTokensPerSecond, nullptr, &Figures::speeds},
    {.test = FixedTest::kThroughput,
     .unit = Unit::kTokensPerSecond,
     .total = [](const Figures& all) { return std::optional(all.generated_tokens / all.seconds); }},
    {FixedTest::kInterToken, Unit::kMilliseconds, nullptr, &Figures::gaps_ms},
    {FixedTest::kLatency, Unit::kMilliseconds, nullptr, &Figures::latency_ms},
    {.test = FixedTest::kGoodput,
     .unit = Unit::kRequestsPerSecond,
     .total = [](const Figures& all) { return std::optional(all.good / all.seconds); }},
    {.test = FixedTest::kCacheHits,
     .unit = Unit::kPercent,
     .total =
         [](const Figures& all) { return percent(all.cached_tokens, all.counted_prompt_tokens); }},
    {.test = FixedTest::kDraftAcceptance, .unit = Unit::kPercent, .total = [](const Figures& all) {
       return percent(all.accepted_tokens, all.drafted_tokens);
     }}};

// A speed's bad end is its low one.
void add_percentiles(const std::vector<double>& values, Result& result) {
  result.metrics.set(metric_key::kRequests, std::ssize(values));
  result.metrics.set(traffic_key::kMean, std::accumulate(values.begin(), values.end(), 0.0) /
                                             static_cast<double>(values.size()));
  if (!is_time(result.unit)) {
    if (supported_quantile(values, 0.9)) {
      result.metrics.set(traffic_key::kP10, quantile(values, 0.1));
    }
    return;
  }
  for (const auto& [key, fraction] :
       {std::pair{traffic_key::kP90, 0.9}, {traffic_key::kP99, 0.99}}) {
    if (const auto value = supported_quantile(values, fraction)) result.metrics.set(key, *value);
  }
}

std::vector<Warning> warnings_of(const std::string& who, const LoadRecord& record) {
  const Figures& all = record.pooled;
  std::vector<Warning> warnings = record.setup.warnings;
  if (all.failed > 0) {
    warnings.push_back({WarningCode::kFailedRequests,
                        fmt::format("{} of {} requests to {} failed. The last: {}.", all.failed,
                                    all.requests, who, all.last_failure)});
  }
  if (all.was_stopped) {
    warnings.push_back({WarningCode::kBudgetSpent,
                        fmt::format("{} ran out of time before its conversations ended. Raise "
                                    "--max-secs for their later turns.",
                                    who)});
  }
  if (all.held_replies > 0) {
    warnings.push_back(
        {WarningCode::kHeldStream,
         fmt::format("{} of the replies of {} came in one burst, so their first "
                     "token was late and they show no speed. A proxy may buffer them.",
                     all.held_replies, who)});
  }
  if (all.counts_are_estimates) {
    warnings.push_back(
        {WarningCode::kEstimatedTokens,
         "where a server gives no count of tokens, each streamed piece counts as one."});
  }
  for (const auto& [phase, samples] : record.energy) {
    if (const auto warning = slow_counter_warning(samples)) warnings.push_back(*warning);
  }
  return warnings;
}

void add_own_metrics(const Measure& measure, const Figures& all, Result& result) {
  if (measure.values != nullptr) add_percentiles(all.*measure.values, result);
  if (measure.test == FixedTest::kInterToken) {
    result.metrics.set(metric_key::kRequests, std::ssize(all.speeds));
  } else if (measure.test == FixedTest::kGoodput) {
    result.metrics.set(metric_key::kRequests, all.requests);
    result.metrics.set(traffic_key::kFailed, all.failed);
    result.metrics.set(traffic_key::kShareWithinLimits, 1.0 * all.good / all.requests);
    result.metrics.set(traffic_key::kLateMs, median(all.late_ms));
    if (all.longest_context > 0) {
      result.metrics.set(traffic_key::kLongestContext, std::llround(all.longest_context));
    }
  } else if (measure.values == &Figures::later_ttft_ms && all.cache_loss.turns > 0) {
    result.metrics.set(traffic_key::kLostTurns, all.cache_loss.turns);
    result.metrics.set(traffic_key::kLostTokens, all.cache_loss.tokens);
    result.metrics.set(traffic_key::kLostMs, 1e3 * all.cache_loss.seconds);
  }
  const bool counts_tokens = measure.unit == Unit::kTokensPerSecond;
  if (counts_tokens && all.counts_are_estimates) result.basis = Basis::kEstimated;
}

void add_turns(const Result& blank, const Figures& all, std::vector<Result>& results) {
  if (all.by_turn.size() < 2) return;
  for (const auto& [number, turn] : all.by_turn) {
    if (number >= kMaxStoredTurns) break;
    Result& result = results.emplace_back(blank);
    result.test = FixedTest::kTurn;
    result.unit = Unit::kMilliseconds;
    result.settings.set(traffic_key::kTurn, number + 1);
    if (!turn.prompt_tokens.empty()) result.depth = std::llround(median(turn.prompt_tokens));
    result.value = median(turn.ttft_ms);
    result.metrics.set(metric_key::kRequests, std::ssize(turn.ttft_ms));
    result.metrics.set(traffic_key::kLatencyMs, median(turn.latency_ms));
  }
}

}  // namespace

std::span<const Measure> measures() {
  return kMeasures;
}

std::optional<double> Measure::of(const Figures& figures) const {
  if (values == nullptr) return total(figures);
  return (figures.*values).empty() ? std::nullopt : std::optional(median(figures.*values));
}

// This is Kleinrock's power. Beyond its peak, more load adds more to the wait than to the work
// done.
std::optional<Load> find_knee(const BackendRecord& record) {
  constexpr size_t kMinLoads = 3;
  std::optional<Load> knee;
  double best = 0;
  for (const auto& [load, one] : record.loads) {
    const Figures& all = one.pooled;
    if (one.disturbance) return std::nullopt;
    const auto seconds = all.turn_seconds(all.generated_tokens / std::max(1, all.answered()));
    const double power = seconds ? all.generated_tokens / all.seconds / *seconds : 0;
    if (power > best) knee = load;
    best = std::max(best, power);
  }
  if (record.loads.size() < kMinLoads || knee == record.loads.rbegin()->first) return std::nullopt;
  return knee;
}

std::vector<Result> load_results(Result blank, const Load& load, const LoadRecord& record,
                                 bool is_knee) {
  const Figures& all = record.pooled;
  blank.device = record.setup.device;
  blank.settings.insert(record.setup.settings.begin(), record.setup.settings.end());
  if (load.is_rate()) blank.settings.set(setting_key::kRate, load.level);
  if (!load.is_rate()) blank.settings.set(setting_key::kUsers, load.users());
  blank.record_load(record.disturbance);
  std::vector<Result> results;
  for (size_t index = 0; index < std::size(kMeasures); ++index) {
    const Measure& measure = kMeasures[index];
    Result result = blank;
    result.test = measure.test;
    result.unit = measure.unit;
    if (measure.turns != nullptr) result.settings.set(setting_key::kTurns, measure.turns);
    for (const auto& round : record.rounds) {
      if (const std::optional<double>& sample = round[index]) result.samples.push_back(*sample);
    }
    if (result.samples.empty()) continue;
    result.summarize();
    add_own_metrics(measure, all, result);
    if (measure.test == FixedTest::kThroughput) {
      if (is_knee) result.metrics.set(traffic_key::kIsKnee, true);
      for (Warning& warning : warnings_of(blank.label + " at " + load.text(), record)) {
        result.warnings.push_back(std::move(warning));
      }
    }
    results.push_back(std::move(result));
  }
  add_turns(blank, all, results);
  for (const auto& [phase, samples] : record.energy) {
    for (Result& result : energy_results(blank, phase, samples)) {
      results.push_back(std::move(result));
    }
  }
  return results;
}

}  // namespace dyno::traffic
