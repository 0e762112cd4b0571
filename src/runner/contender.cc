#include "runner/contender.h"

#include <algorithm>

#include "base/error.h"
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

}  // namespace

void Contender::attempt(const std::function<void()>& step) {
  if (!is_running()) return;
  try {
    step();
  } catch (const Unavailable& failure) {
    status = Status::kUnavailable;
    reason = failure.what();
  } catch (const Timeout& failure) {
    status = Status::kTimeout;
    reason = failure.what();
  } catch (const std::runtime_error& failure) {
    status = Status::kError;
    reason = failure.what();
  }
}

std::vector<Contender> make_contenders(const std::vector<std::string>& specifications) {
  const bool named = !specifications.empty();
  std::vector<Contender> contenders;
  std::map<std::string, int> totals;
  for (const std::string& text :
       named ? specifications : std::vector<std::string>{"cpu", "llama-bench"}) {
    contenders.push_back({.backend = make_backend(text), .asked_for = named});
    ++totals[contenders.back().backend->kind()];
  }
  std::map<std::string, int> numbers;
  for (Contender& contender : contenders) {
    const std::string kind = contender.backend->kind();
    contender.label = totals[kind] == 1 ? kind : fmt::format("{}-{}", kind, ++numbers[kind]);
  }
  return contenders;
}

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
    result.warnings = context.warnings;
    if (context.roofs && rounds.back().on_local_cpu) {
      add_ceiling(tests[index], cost, *context.roofs, result);
    }
  }
  for (const ProcessMeasure& measure : kProcessMeasures) {
    if (rounds.empty() || !(rounds.front().*measure.sample)) continue;
    add(measure.test, measure.unit,
        [&](const Round& round) { return (round.*measure.sample).value_or(0); });
  }
  return results;
}

}  // namespace dyno
