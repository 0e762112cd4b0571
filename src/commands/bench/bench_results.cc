#include "commands/bench/bench_results.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "analysis/prediction/work_terms.h"
#include "base/text.h"
#include "commands/bench/bench_keys.h"
#include "commands/bench/server_results.h"
#include "measure/power.h"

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

// Gives the type of KV cache that was really used, which a backend's own flags may have changed.
// For an unknown type or a mix it gives llama.cpp's smallest, so that the ceiling is still a bound.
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

// Gives the share of the layers' and the head's bytes that -ngl and --n-cpu-moe put on the GPU.
double offloaded_share(const CostModel& cost, const OffloadedLayers& layers) {
  const auto [gpu_layers, cpu_expert_layers] = layers;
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

// Makes the results of one subject's rounds at one thread count.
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
                .model = subject.source->name(),
                .status = subject.status,
                .reason = subject.reason} {
    if (!rounds.empty()) {
      common_.device = rounds.back().device;
      common_.settings = rounds.back().settings;
    }
    for (const Round& round : rounds) common_.record_load(round.disturbance);
    if (!rounds.empty() && subject.backend->workers().kind == Workers::Kind::kRemote) {
      common_.metrics.set(metric_key::kRemote, true);
    }
    common_.settings.merge(subject.backend->settings());
    if (context.has_several_models) {
      // The label is the model's, and no longer tells the backend's device.
      BackendSpec labelled = subject.backend->spec();
      labelled.label = subject.label;
      common_.settings.merge(labelled.identifying_settings());
    }
    // A server chooses its own threads and KV cache, and may not report them.
    if (!subject.backend->capabilities().is_server) {
      Properties requested;
      requested.set(setting_key::kThreads, workload.threads);
      requested.set(setting_key::kKvType, to_lower(type_name(workload.kv_type)));
      common_.settings.merge(requested);
    }
    if (!workload.lora.empty()) {
      common_.settings.set(setting_key::kLora, model_name_of(workload.lora));
    }
    const GgufModel* model = subject.source->header();
    if (model != nullptr) count_costs(*model);
    if (model != nullptr && context.has_several_models) {
      common_.metrics.set(bench_key::kModelBytes, model->weight_bytes());
    }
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
      if (!rounds_.front().requests.empty()) {
        const std::vector<Result> latencies =
            latency_results(rounds_, tests_, test, start_for(test));
        results_.insert(results_.end(), latencies.begin(), latencies.end());
      }
      add_energy(test);
      if (rounds_.front().seconds_by_operation.contains(test)) add_profile(test);
    }
    return std::move(results_);
  }

 private:
  // Our kernels read the weights in their own layout, and other engines as they are stored.
  void count_costs(const GgufModel& model) {
    std::optional<ModelLayout> layout;
    if (!rounds_.empty()) {
      const Round& last = rounds_.back();
      if (last.weight_limit_bytes) layout.emplace(model, *last.weight_limit_bytes);
      if (subject_.backend->uses_plugin() && last.ran_on_local_cpu()) {
        layout.emplace(model, subject_.weight_limit_bytes);
      }
    }
    cost_.emplace(model, cache_type_of(common_), layout ? &*layout : nullptr);
    if (!layout) return;
    common_.settings.set(setting_key::kLayout, std::string(layout->name()));
    if (const double share = layout->repacked_share(); share > 0 && share < 1) {
      common_.settings.set(setting_key::kRepackedPercent, std::lround(100 * share));
    }
    common_.metrics.set(metric_key::kWeightGrowth, layout->growth());
  }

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
    if (tests_[test].parallel > 1) {
      result.settings.set(setting_key::kParallel, tests_[test].parallel);
    }
    return result;
  }

  void add_speed(size_t index) {
    const SpeedTest& test = tests_[index];
    Result& result = add(start_for(index), test, Unit::kTokensPerSecond,
                         [&](const Round& round) { return round.tokens_per_second.at(index); });
    if (!subject_.is_running()) return;
    const Round& last = rounds_.back();
    if (!last.requests.empty()) describe_requests(rounds_, tests_, index, result);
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
    describe_work(test, last, result);
    const std::optional<Roofs> roofs = roofs_of(last, test);
    // Bandwidth alone does not bound prefill. Speculative decoding has no ceiling either, because
    // one read of the weights can yield several tokens.
    if (roofs && cost_ && (roofs->knows_arithmetic() || !test.is_prefill()) &&
        !result.is_disturbed() && !result.has_warning(WarningCode::kSpeculation)) {
      const bool pairs = last.ran_on_local_cpu() && may_be_bandwidth_bound(test, *cost_, *roofs);
      add_ceiling(test, *cost_, *roofs, result,
                  pairs ? paired_bandwidths(index) : std::vector<double>());
    }
  }

  // The speeds are the first results, in the order of the tests.
  void add_energy(size_t index) {
    std::vector<EnergySample> samples;
    for (const Round& round : rounds_) {
      const std::optional<double>& speed = round.tokens_per_second.at(index);
      if (speed && round.power.contains(index)) samples.push_back({round.power.at(index), *speed});
    }
    if (const auto warning = slow_counter_warning(samples)) {
      results_[index].warnings.push_back(*warning);
    }
    for (Result& result : energy_results(start_for(index), tests_[index].name(), samples)) {
      results_.push_back(std::move(result));
    }
  }

  // Gives the bandwidth beside each of the test's samples, or nothing if any sample lacks one.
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

  // Gives the share of the model's bytes that was on local GPUs, or 0 if that is not known.
  double gpu_share_of(const Round& round) const {
    if (const auto* offloaded = std::get_if<OffloadedShare>(&round.location)) {
      return offloaded->share;
    }
    const auto* layers = std::get_if<OffloadedLayers>(&round.location);
    return layers != nullptr && cost_ ? offloaded_share(*cost_, *layers) : 0;
  }

  std::optional<Roofs> roofs_of(const Round& round, const SpeedTest& test) const {
    if (const auto* gpu = std::get_if<OnOneGpu>(&round.location)) {
      return context_.roofs.of(/*on_cpu=*/false, gpu->name);
    }
    double share = gpu_share_of(round);
    const std::optional<Roofs> own =
        context_.roofs.of(round.ran_on_local_cpu(), share > 0 ? kOnlyGpu : "");
    if (!own || share == 0 || share >= 1) return own;
    if (const auto* layers = std::get_if<OffloadedLayers>(&round.location);
        layers != nullptr && cost_) {
      share =
          cost_->offloaded_read_share(layers->gpu_layers, layers->cpu_expert_layers, test.depth);
    } else if (cost_ && cost_->shape().experts == 0) {
      // This is a share of what is held, and the tables that stay on the CPU are hardly read.
      share = std::min(1.0, share * (1 + static_cast<double>(cost_->lookup_bytes()) /
                                             cost_->forward(1, 0).bytes));
    } else {
      return std::nullopt;  // It is not known whether the GPU holds the experts or the rest.
    }
    const std::optional<Roofs>& cpu = context_.roofs.cpu;
    return cpu ? std::optional(split_roofs(*cpu, *own, share)) : std::nullopt;
  }

  // Stores what advice, calibration and the report's roofline need once the model's file is gone.
  void describe_work(const SpeedTest& test, const Round& round, Result& result) const {
    if (cost_) {
      const Work work = total_of(pass_work(test, *cost_));
      const double operations = work.float_operations + work.integer_operations;
      const double passes =
          result.value.value() / (test.is_prefill() ? test.tokens : test.parallel);
      result.metrics.set(metric_key::kBytes, work.bytes);
      result.metrics.set(metric_key::kOperations, operations);
      result.metrics.set(metric_key::kOperationsPerSecond, operations * passes);
      store_terms(count_terms(*cost_, test), result);
    }
    const double gpu_share = gpu_share_of(round);
    if (gpu_share > 0) result.metrics.set(metric_key::kGpuShare, gpu_share);
    if (round.ran_on_local_cpu()) {
      result.metrics.set(metric_key::kRanOn, "cpu");
    } else if (std::holds_alternative<OnOneGpu>(round.location) || gpu_share >= 1) {
      result.metrics.set(metric_key::kRanOn, "gpu");
    }
  }

  // Adds a result for each operation, with its time in one whole prompt or in one decode step.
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
    if (!rounds_.front().ran_on_local_cpu()) roofs.reset();
    double total = 0;
    for (size_t operation = 0; operation < work.size(); ++operation) {
      const std::string name(kOperationNames[operation]);
      if (!rounds_.front().seconds_by_operation.at(index).contains(name)) continue;
      Result& result = add(start, {test, name}, Unit::kMicroseconds, [&](const Round& round) {
        return 1e6 * round.seconds_by_operation.at(index).at(name) /
               (test.is_prefill() ? test.parallel : test.tokens);
      });
      total += *result.value;
      // However small an operation's data is, the rest of the pass evicts it from the CPU's caches.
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
