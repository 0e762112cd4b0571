#include "runner/bench_results.h"

#include "base/text.h"

namespace dyno {
namespace {

struct ProcessMeasure {
  const char* test;
  const char* unit;
  std::optional<double> Round::*sample;
};

constexpr ProcessMeasure kProcessMeasures[] = {{"load", "ms", &Round::load_ms},
                                               {"upload", "ms", &Round::upload_ms},
                                               {"first-forward", "ms", &Round::first_forward_ms},
                                               {"memory", "bytes", &Round::peak_memory_bytes}};

// The KV cache that was really used, which a backend's own flags may have changed. For any other
// or a mix, the smallest that llama.cpp offers, so that the ceiling stays a bound.
TensorType cache_type_of(const Result& result) {
  const std::string keys = property_text(result.settings, "kv_type");
  const std::string values = property_text(result.settings, "type_v");
  for (const TensorType type : kCacheTypes) {
    if (equal_ignoring_case(type_name(type), keys) && (values.empty() || values == keys)) {
      return type;
    }
  }
  return TensorType::kQ4_0;
}

// A result for each operation of one test: of the whole prompt, or of one generated token.
void add_profile(std::span<const Round> rounds, size_t test_index, const SpeedTest& test,
                 const CostModel& cost, const std::optional<Roofs>& roofs, const Result& common,
                 std::vector<Result>& results) {
  const ByOperation<Work> work = pass_work(test, cost);
  const size_t first = results.size();
  double total = 0;
  for (size_t operation = 0; operation < work.size(); ++operation) {
    const std::string name(kOperationNames[operation]);
    Result result = common;
    result.kind = "profile";
    result.test = test.name() + "/" + name;
    result.depth = test.depth;
    result.unit = "us";
    for (const Round& round : rounds) {
      const std::map<std::string, double>& seconds = round.seconds_by_operation.at(test_index);
      if (!seconds.contains(name)) continue;
      result.samples.push_back(1e6 * seconds.at(name) / (test.is_prefill() ? 1 : test.tokens));
    }
    if (result.samples.empty()) continue;
    result.summarize();
    total += *result.value;
    // An operation's data has left the cache by the next pass, however little of it there is.
    add_work_metrics(work[operation], total_of(work).bytes, roofs, result);
    results.push_back(result);
  }
  for (Result& result : std::span(results).subspan(first)) {
    result.metrics["share_of_pass"] = *result.value / total;
  }
}

}  // namespace

std::vector<Result> results_of(const Contender& contender, const Workload& workload,
                               const ResultContext& context) {
  const auto found = contender.rounds_by_threads.find(workload.threads);
  const std::span<const Round> rounds =
      found == contender.rounds_by_threads.end() ? std::span<const Round>() : found->second;
  if (rounds.empty() && contender.is_running()) return {};

  Result common{.kind = "bench",
                .backend = contender.backend->kind(),
                .label = contender.label,
                .model = context.model_name,
                .status = contender.status,
                .reason = contender.reason};
  if (!rounds.empty()) {
    common.device = rounds.back().device;
    common.settings = rounds.back().settings;
  }
  common.settings.merge(contender.backend->settings());
  common.settings.emplace("threads", workload.threads);
  common.settings.emplace("kv_type", to_lower(type_name(workload.kv_type)));
  if (!workload.lora.empty()) common.settings["lora"] = model_name_of(workload.lora);

  std::vector<Result> results;
  // A backend that failed keeps the samples of its earlier rounds, but gets no value.
  const auto add = [&](std::string test, const char* unit, auto sample_of) -> Result& {
    Result& result = results.emplace_back(common);
    result.test = std::move(test);
    result.unit = unit;
    for (const Round& round : rounds) result.samples.push_back(sample_of(round));
    if (contender.is_running()) result.summarize();
    return result;
  };
  const CostModel cost(context.model, cache_type_of(common));
  const std::vector<SpeedTest> tests = workload.tests();
  for (size_t index = 0; index < tests.size(); ++index) {
    Result& result = add(tests[index].name(), "tok/s",
                         [&](const Round& round) { return round.tokens_per_second.at(index); });
    result.depth = tests[index].depth;
    if (!contender.is_running()) continue;
    result.warnings = rounds.back().warnings;
    result.warnings.insert(result.warnings.end(), context.warnings.begin(), context.warnings.end());
    if (context.roofs && rounds.back().on_local_cpu) {
      add_ceiling(tests[index], cost, *context.roofs, result);
    }
  }
  for (const ProcessMeasure& measure : kProcessMeasures) {
    if (rounds.empty() || !(rounds.front().*measure.sample)) continue;
    add(measure.test, measure.unit,
        [&](const Round& round) { return (round.*measure.sample).value_or(0); });
  }
  for (size_t index = 0;
       contender.is_running() && index < rounds.front().seconds_by_operation.size(); ++index) {
    add_profile(rounds, index, tests.at(index), cost, context.roofs, common, results);
  }
  return results;
}

}  // namespace dyno
