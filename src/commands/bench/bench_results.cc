#include "commands/bench/bench_results.h"

#include "analysis/prediction/work_terms.h"
#include "base/text.h"

namespace dyno {
namespace {

struct ProcessMeasure {
  FixedTest test;
  Unit unit;
  std::optional<double> Round::*sample;
};

constexpr ProcessMeasure kProcessMeasures[] = {
    {FixedTest::kLoad, Unit::kMilliseconds, &Round::load_ms},
    {FixedTest::kUpload, Unit::kMilliseconds, &Round::upload_ms},
    {FixedTest::kFirstForward, Unit::kMilliseconds, &Round::first_forward_ms},
    {FixedTest::kMemory, Unit::kBytes, &Round::peak_memory_bytes}};

// The KV cache that was really used, which a backend's own flags may have changed. For any other
// or a mix, the smallest that llama.cpp offers, so that the ceiling stays a bound.
TensorType cache_type_of(const Result& result) {
  const std::string keys = result.settings.text(setting_key::kKvType);
  const std::string values = property_text(result.settings, "type_v");
  for (const TensorType type : kCacheTypes) {
    if (equal_ignoring_case(type_name(type), keys) && (values.empty() || values == keys)) {
      return type;
    }
  }
  return TensorType::kQ4_0;
}

// Of the bytes of the layers and the head, by llama.cpp's -ngl and --n-cpu-moe.
double offloaded_share(const CostModel& cost, int gpu_layers, int cpu_expert_layers) {
  double all = 0;
  double offloaded = 0;
  for (int index = 0; index <= cost.layer_count(); ++index) {
    const LayerCost& layer = cost.layer(index);
    all += static_cast<double>(layer.dense_bytes + layer.expert_bytes);
    if (gpu_layers >= 0 && index + cost.offloaded_layers(gpu_layers) <= cost.layer_count()) {
      continue;
    }
    offloaded += static_cast<double>(layer.dense_bytes +
                                     (index < cpu_expert_layers ? 0 : layer.expert_bytes));
  }
  return offloaded / std::max(1.0, all);
}

void add_percentiles(const std::string& prefix, const std::vector<double>& values, Result& result) {
  if (values.empty()) return;
  for (const int percent : {50, 90, 99}) {
    result.metrics[fmt::format("{}p{}", prefix, percent)] = quantile(values, percent / 100.0);
  }
}

std::string rate_source_name(RateSource source) {
  if (source == RateSource::kServerClock) return "server-clock";
  return source == RateSource::kStream ? "stream" : "difference";
}

void note_drafts(double drafted, double accepted, Result& result) {
  result.metrics.insert({{"drafted_tokens", drafted}, {"accepted_draft_tokens", accepted}});
  result.warnings.push_back(
      {WarningCode::kSpeculation,
       fmt::format("{} decodes speculatively, and accepted {:.0f}% of its drafts on our random "
                   "prompts. Real text will differ, so {} has no ceiling and calibrates nothing.",
                   result.label, 100 * accepted / drafted, result.test)});
}

// One subject's rounds at one thread count.
class RoundsReport {
 public:
  RoundsReport(const BenchSubject& subject, std::span<const Round> rounds, const Workload& workload,
               const ResultContext& context)
      : subject_(subject),
        rounds_(rounds),
        context_(context),
        tests_(workload.tests()),
        common_{.kind = ResultKind::kBench,
                .backend = subject.backend->kind(),
                .label = subject.label,
                .role = subject.role,
                .model = context.model_name,
                .status = subject.status,
                .reason = subject.reason} {
    if (!rounds.empty()) {
      common_.device = rounds.back().device;
      common_.settings = rounds.back().settings;
    }
    for (const Round& round : rounds) common_.record_load(round.disturbance);
    common_.settings.merge(subject.backend->settings());
    if (!subject.backend->is_server()) {  // A server has its own, and may not say which.
      common_.settings.emplace("threads", workload.threads);
      common_.settings.emplace("kv_type", to_lower(type_name(workload.kv_type)));
    }
    if (!workload.lora.empty())
      common_.settings.set(setting_key::kLora, model_name_of(workload.lora));
    if (context.model != nullptr) cost_.emplace(*context.model, cache_type_of(common_));
  }

  std::vector<Result> results() {
    for (size_t test = 0; test < tests_.size(); ++test) add_speed(test);
    for (const ProcessMeasure& measure : kProcessMeasures) {
      if (add(common_, measure.test, measure.unit, [&](const Round& round) {
            return round.*measure.sample;
          }).samples.empty()) {
        results_.pop_back();
      }
    }
    for (size_t test = 0; test < tests_.size() && subject_.is_running(); ++test) {
      if (!rounds_.front().requests.empty()) add_latencies(test);
      if (rounds_.front().seconds_by_operation.contains(test)) add_profile(test);
    }
    return std::move(results_);
  }

 private:
  // A backend that failed keeps the samples of its earlier rounds, but gets no value.
  template <class SampleOf>
  Result& add(const Result& start, TestName test, Unit unit, SampleOf sample_of) {
    Result& result = results_.emplace_back(start);
    result.test = std::move(test);
    result.unit = unit;
    for (const Round& round : rounds_) {
      if (const std::optional<double> sample = sample_of(round)) result.samples.push_back(*sample);
    }
    if (subject_.is_running()) result.summarize();
    return result;
  }

  Result start_for(size_t test) const {
    Result result = common_;
    result.depth = tests_[test].depth;
    if (tests_[test].parallel > 1)
      result.settings.set(setting_key::kParallel, tests_[test].parallel);
    return result;
  }

  void add_speed(size_t index) {
    const SpeedTest& test = tests_[index];
    Result& result = add(start_for(index), test, Unit::kTokensPerSecond,
                         [&](const Round& round) { return round.tokens_per_second.at(index); });
    if (!subject_.is_running()) return;
    const Round& last = rounds_.back();
    if (!last.requests.empty()) note_requests(index, result);
    if (!result.value && last.requests.empty()) {
      result.status = Status::kUnavailable;
      result.reason = test.parallel > 1
                          ? "llama-bench runs one sequence. For --parallel, use --backend llama."
                          : "this llama-bench times only decode at a depth.";
    }
    if (!result.value) return;
    for (const auto* more : {&last.warnings, &subject_.warnings, &context_.warnings}) {
      result.warnings.insert(result.warnings.end(), more->begin(), more->end());
    }
    note_work(test, last, result);
    // On a GPU only the bandwidth is known to be a bound, and a prompt is not bound by that.
    const std::optional<Roofs> roofs = context_.roofs.of(
        last.on_local_cpu,
        last.gpu.empty() && result.metrics.get(metric_key::kGpuShare) >= 1 ? kOnlyGpu : last.gpu);
    // A pass that verifies drafts yields several tokens for one reading of the weights.
    if (roofs && cost_ && (last.on_local_cpu || !test.is_prefill()) && !result.is_disturbed() &&
        !result.has_warning(WarningCode::kSpeculation)) {
      const bool pairs = may_be_bandwidth_bound(test, *cost_, *roofs);
      add_ceiling(test, *cost_, *roofs, result,
                  pairs ? paired_bandwidths(index) : std::vector<double>());
    }
  }

  // One for each of the test's samples, or none.
  std::vector<double> paired_bandwidths(size_t index) const {
    std::vector<double> bandwidths;
    for (const Round& round : rounds_) {
      if (!round.paired_bandwidths.contains(index)) return {};
      if (round.tokens_per_second.at(index)) {
        bandwidths.push_back(round.paired_bandwidths.at(index));
      }
    }
    return bandwidths;
  }

  // What advice, calibration and the report's roofline need, when the model is no longer at hand.
  void note_work(const SpeedTest& test, const Round& round, Result& result) const {
    std::optional<double> gpu_share = round.gpu_share;
    if (cost_) {
      const Work work = total_of(pass_work(test, *cost_));
      const double operations = work.float_operations + work.integer_operations;
      const double passes =
          result.value.value() / (test.is_prefill() ? test.tokens : test.parallel);
      result.metrics.insert({{"bytes", work.bytes},
                             {"operations", operations},
                             {"operations_per_second", operations * passes}});
      store_terms(count_terms(*cost_, test), result);
      if (round.gpu_layers) {
        gpu_share = offloaded_share(*cost_, *round.gpu_layers, round.cpu_expert_layers);
      }
    }
    if (gpu_share > 0) result.metrics.set(metric_key::kGpuShare, gpu_share.value());
    if (round.on_local_cpu || !round.gpu.empty() || gpu_share >= 1) {
      result.metrics.set(metric_key::kRanOn, std::string(round.on_local_cpu ? "cpu" : "gpu"));
    }
  }

  void note_requests(size_t index, Result& result) const {
    std::vector<std::string> faults;
    double drafted = 0;
    double accepted = 0;
    for (const Round& round : rounds_) {
      const RequestLog& log = round.requests.at(index);
      faults.insert(faults.end(), log.faults.begin(), log.faults.end());
      if (log.prompt_tokens) result.metrics.set(metric_key::kPromptTokens, *log.prompt_tokens);
      if (log.cached_tokens > 0)
        result.metrics.set(metric_key::kCachedTokens, log.cached_tokens.value_or(0));
      if (log.source) result.metrics["timed_by"] = rate_source_name(*log.source);
      drafted += log.drafted_tokens;
      accepted += log.accepted_tokens;
      if (log.counts_are_estimates) result.basis = Basis::kEstimated;
    }
    if (drafted > 0) note_drafts(drafted, accepted, result);
    if (result.basis == Basis::kEstimated) {
      result.warnings.push_back(
          {WarningCode::kEstimatedTokens,
           fmt::format(
               "{} reports no usage, so its speeds assume the token counts that were asked for.",
               result.label)});
    }
    if (rounds_.back().requests[index].were_queued) {
      result.warnings.push_back(
          {WarningCode::kQueuedRequests,
           fmt::format("{} answered parallel requests one after another. Give "
                       "it more slots: -np, or OLLAMA_NUM_PARALLEL.",
                       result.label)});
    }
    const SpeedTest& test = tests_[index];
    if (const double run = result.metrics.get(metric_key::kPromptTokens).value_or(0) - test.depth;
        test.is_prefill() && run > 1.1 * test.tokens + 3) {
      result.warnings.push_back(
          {WarningCode::kLongerPrompt,
           fmt::format(
               "{} ran {} tokens for {}, since it adds its own to each prompt. Use a larger -p.",
               result.label, run, result.test)});
    }
    if (faults.empty()) return;
    result.metrics["discarded_attempts"] = std::ssize(faults);
    if (result.value) {
      result.warnings.push_back(
          {WarningCode::kDiscardedReplies,
           fmt::format("{} of {} attempts at {} on {} were left out. The last: {}.", faults.size(),
                       faults.size() + result.samples.size(), result.test, result.label,
                       faults.back())});
      return;
    }
    result.status = Status::kError;
    result.reason =
        fmt::format("no attempt at {} could be used. The last: {}.", result.test, faults.back());
  }

  // A round's sample is its median request; percentiles are over all requests.
  void add_latencies(size_t index) {
    const auto pooled = [&](std::vector<double> RequestLog::*times) {
      std::vector<double> all;
      for (const Round& round : rounds_) {
        all.insert(all.end(), (round.requests[index].*times).begin(),
                   (round.requests[index].*times).end());
      }
      return all;
    };
    const auto add_times = [&](FixedTest name, std::vector<double> RequestLog::*times) -> Result& {
      Result& result = add(start_for(index), name, Unit::kMilliseconds, [&](const Round& round) {
        const std::vector<double>& own = round.requests[index].*times;
        return own.empty() ? std::nullopt : std::optional(median(own));
      });
      result.settings.set(setting_key::kDuring, tests_[index].name());
      result.metrics.set(metric_key::kRequests, std::ssize(pooled(times)));
      add_percentiles("", pooled(times), result);
      return result;
    };
    if (pooled(&RequestLog::total_ms).empty()) return;
    if (tests_[index].is_prefill() || !tests_.front().is_prefill()) {
      add_times(FixedTest::kTtft, &RequestLog::first_token_ms);
    }
    if (!tests_[index].is_prefill()) {
      add_percentiles("gap_", pooled(&RequestLog::gaps_ms),
                      add_times(FixedTest::kLatency, &RequestLog::total_ms));
    }
  }

  // A result for each operation: of one whole prompt, or of one decode step.
  void add_profile(size_t index) {
    const SpeedTest& test = tests_[index];
    const ByOperation<Work> work = pass_work(test, cost_.value());
    const size_t first = results_.size();
    Result start = start_for(index);
    start.kind = ResultKind::kProfile;
    std::optional<Roofs> roofs = start.is_disturbed() ? std::nullopt : context_.roofs.cpu;
    if (const auto paired = paired_bandwidths(index); roofs && !paired.empty()) {
      roofs->bytes = median(paired);
    }
    if (!rounds_.front().on_local_cpu) roofs.reset();
    double total = 0;
    for (size_t operation = 0; operation < work.size(); ++operation) {
      const std::string name(kOperationNames[operation]);
      if (!rounds_.front().seconds_by_operation.at(index).contains(name)) continue;
      Result& result = add(start, {test, name}, Unit::kMicroseconds, [&](const Round& round) {
        return 1e6 * round.seconds_by_operation.at(index).at(name) /
               (test.is_prefill() ? test.parallel : test.tokens);
      });
      total += *result.value;
      // An operation's data has left the cache by the next pass, however little of it there is.
      add_work_metrics(work[operation], total_of(work).bytes, roofs, result);
    }
    for (Result& result : std::span(results_).subspan(first)) {
      result.metrics.set(metric_key::kShareOfPass, *result.value / total);
    }
  }

  const BenchSubject& subject_;
  std::span<const Round> rounds_;
  const ResultContext& context_;
  std::vector<SpeedTest> tests_;
  Result common_;
  std::optional<CostModel> cost_;
  std::vector<Result> results_;
};

}  // namespace

std::vector<Result> results_of(const BenchSubject& subject, const Workload& workload,
                               const ResultContext& context) {
  const auto found = subject.rounds_by_threads.find(workload.threads);
  const std::span<const Round> rounds =
      found == subject.rounds_by_threads.end() ? std::span<const Round>() : found->second;
  if (rounds.empty() && subject.is_running()) return {};
  return RoundsReport(subject, rounds, workload, context).results();
}

}  // namespace dyno
