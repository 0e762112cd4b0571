#include "commands/bench/server_results.h"

#include <fmt/format.h>

#include "commands/bench/bench_keys.h"
#include "stats/statistics.h"

namespace dyno {
namespace {

using RequestTimes = std::vector<double> RequestLog::*;

std::string rate_source_name(RateSource source) {
  if (source == RateSource::kServerClock) return "server-clock";
  return source == RateSource::kStream ? "stream" : "difference";
}

void describe_speculation(double drafted, double accepted, Result& speed) {
  speed.metrics.set(bench_key::kDraftedTokens, drafted);
  speed.metrics.set(bench_key::kAcceptedDraftTokens, accepted);
  speed.warnings.push_back(
      {WarningCode::kSpeculation,
       fmt::format("{} decodes speculatively, and accepted {:.0f}% of its drafts on our random "
                   "prompts. Real text will differ, so {} has no ceiling and calibrates nothing.",
                   speed.label, 100 * accepted / drafted, speed.test)});
}

void describe_faults(const std::vector<std::string>& faults, Result& speed) {
  if (faults.empty()) return;
  speed.metrics.set(bench_key::kDiscardedAttempts, std::ssize(faults));
  if (speed.value) {
    speed.warnings.push_back(
        {WarningCode::kDiscardedReplies,
         fmt::format("{} of {} attempts at {} on {} were left out. The last: {}.", faults.size(),
                     faults.size() + speed.samples.size(), speed.test, speed.label,
                     faults.back())});
    return;
  }
  speed.status = Status::kError;
  speed.reason =
      fmt::format("no attempt at {} could be used. The last: {}.", speed.test, faults.back());
}

std::vector<double> times_of_all_rounds(std::span<const Round> rounds, size_t test,
                                        RequestTimes times) {
  std::vector<double> all;
  for (const Round& round : rounds) {
    const std::vector<double>& own = round.requests[test].*times;
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

void add_percentiles(const bench_key::Percentiles& percentiles, const std::vector<double>& values,
                     Result& result) {
  if (values.empty()) return;
  for (const auto& [fraction, key] : percentiles) {
    result.metrics.set(key, quantile(values, fraction));
  }
}

}  // namespace

void describe_requests(std::span<const Round> rounds, const std::vector<SpeedTest>& tests,
                       size_t test, Result& speed) {
  std::vector<std::string> faults;
  double drafted = 0;
  double accepted = 0;
  for (const Round& round : rounds) {
    const RequestLog& log = round.requests.at(test);
    faults.insert(faults.end(), log.faults.begin(), log.faults.end());
    if (log.prompt_tokens) speed.metrics.set(metric_key::kPromptTokens, *log.prompt_tokens);
    if (const double cached = log.cached_tokens.value_or(0); cached > 0) {
      speed.metrics.set(metric_key::kCachedTokens, cached);
    }
    if (log.source) speed.metrics.set(bench_key::kTimedBy, rate_source_name(*log.source));
    drafted += log.drafted_tokens;
    accepted += log.accepted_tokens;
    if (log.counts_are_estimates) speed.basis = Basis::kEstimated;
  }
  if (drafted > 0) describe_speculation(drafted, accepted, speed);
  if (speed.basis == Basis::kEstimated) {
    speed.warnings.push_back(
        {WarningCode::kEstimatedTokens,
         fmt::format(
             "{} reports no usage, so its speeds assume the token counts that were asked for.",
             speed.label)});
  }
  if (rounds.back().requests[test].were_queued) {
    speed.warnings.push_back({WarningCode::kQueuedRequests,
                              fmt::format("{} answered parallel requests one after another. Give "
                                          "it more slots: -np, or OLLAMA_NUM_PARALLEL.",
                                          speed.label)});
  }
  const double prompt_tokens =
      speed.metrics.get(metric_key::kPromptTokens).value_or(0) - tests[test].depth;
  if (tests[test].is_prefill() && prompt_tokens > 1.1 * tests[test].tokens + 3) {
    speed.warnings.push_back(
        {WarningCode::kLongerPrompt,
         fmt::format(
             "{} ran {} tokens for {}, since it adds its own to each prompt. Use a larger -p.",
             speed.label, prompt_tokens, speed.test)});
  }
  describe_faults(faults, speed);
}

std::vector<Result> latency_results(std::span<const Round> rounds,
                                    const std::vector<SpeedTest>& tests, size_t test,
                                    const Result& blank) {
  std::vector<Result> results;
  // A round's sample is its median request, while the percentiles are over all requests.
  const auto add = [&](FixedTest name, RequestTimes times) -> Result& {
    Result& result = results.emplace_back(blank);
    result.test = name;
    result.unit = Unit::kMilliseconds;
    for (const Round& round : rounds) {
      const std::vector<double>& own = round.requests[test].*times;
      if (!own.empty()) result.samples.push_back(median(own));
    }
    result.summarize();
    const std::vector<double> all = times_of_all_rounds(rounds, test, times);
    result.settings.set(setting_key::kDuring, tests[test].name());
    result.metrics.set(metric_key::kRequests, std::ssize(all));
    add_percentiles(bench_key::kRequestPercentiles, all, result);
    return result;
  };
  if (times_of_all_rounds(rounds, test, &RequestLog::total_ms).empty()) return results;
  // TTFT comes from the prefill tests, or from the decode tests in a run that has no prefill.
  if (tests[test].is_prefill() || !tests.front().is_prefill()) {
    add(FixedTest::kTtft, &RequestLog::first_token_ms);
  }
  if (!tests[test].is_prefill()) {
    add_percentiles(bench_key::kGapPercentiles,
                    times_of_all_rounds(rounds, test, &RequestLog::gaps_ms),
                    add(FixedTest::kLatency, &RequestLog::total_ms));
  }
  return results;
}

}  // namespace dyno
