#include "analysis/prediction/engine_record.h"

#include <algorithm>

#include "analysis/prediction/speed_model.h"
#include "base/text.h"
#include "formats/row_placement.h"

namespace dyno {
namespace {

// Older runs are of older builds.
constexpr size_t kMostRecordedResults = 400;
constexpr size_t kMostRepeats = 5;

bool ran_on_cpu(const Result& result) {
  return result.metrics.text(metric_key::kRanOn) == "cpu";
}

bool is_representative(const Result& result, int default_threads) {
  // No decode step can pass its ceiling, so such a server speculates without saying so.
  const bool is_impossible = result.settings.has(setting_key::kUrl) && result.test.is_decode() &&
                             result.has_warning(WarningCode::kAboveCeiling);
  return result.test.speed() != nullptr && result.basis == Basis::kMeasured && result.value > 0 &&
         !result.is_saved_baseline() && result.had_load_checked() && !result.is_disturbed() &&
         !is_impossible && (ran_on_cpu(result) || ran_wholly_on_one_gpu(result)) &&
         result.metrics.has(metric_key::kRanOn) && result.metrics.contains("work_weights") &&
         !result.settings.has(setting_key::kParallel) && !result.settings.has(setting_key::kLora) &&
         result.settings.get(setting_key::kThreads).value_or(default_threads) == default_threads &&
         std::none_of(result.warnings.begin(), result.warnings.end(),
                      [](const Warning& warning) { return warning.rule().spoils_calibration; });
}

}  // namespace

std::string engine_of(const Result& result) {
  std::string engine = result.backend;
  if (engine == "llama" && result.label.starts_with("llama:")) engine = result.label;
  for (const char* key : {"command", "folder", "url"}) {
    const std::string value = property_text(result.settings, key);
    if (!value.empty() && value != result.backend) return engine.append("=").append(value);
  }
  return engine;
}

void EngineRecord::add(const Result& result) {
  // Another choice of kernels, as through LLM_DYNO_ISA, is another engine in all but name.
  const auto kernels = [](const Result& one) {
    return one.settings.text(setting_key::kInstructionSet);
  };
  if (results_.size() == kMostRecordedResults) return;
  if (results_.empty() || kernels(results_.front()) == kernels(result)) results_.push_back(result);
}

std::vector<const Result*> EngineRecord::find_measured(const std::string& model,
                                                       const SpeedTest& test, const Terms& work,
                                                       bool on_cpu) const {
  std::vector<const Result*> found;
  for (const Result& result : results_) {
    if (result.model == model && result.test == test && result.depth == test.depth &&
        ran_on_cpu(result) == on_cpu && stored_terms(result) == work) {
      if (found.size() < kMostRepeats) found.push_back(&result);
    }
  }
  return found;
}

const Calibration* EngineRecord::calibration(const HardwareDevice& device,
                                             SpeedTest::Phase phase) const {
  const auto [entry, is_new] = calibrations_.try_emplace({device.is_cpu(), phase});
  std::optional<Calibration>& found = entry->second;
  if (!is_new) return found ? &*found : nullptr;
  // Repeats of one test say how noisy it is, and no more about other tests than one does.
  std::map<Terms, std::vector<const Result*>> runs_by_work;
  const bool is_prefill = phase == SpeedTest::Phase::kPrefill;
  for (const Result& result : results_) {
    if (ran_on_cpu(result) != device.is_cpu() || result.test.is_prefill() != is_prefill) {
      continue;
    }
    std::vector<const Result*>& runs = runs_by_work[stored_terms(result)];
    if (runs.size() < kMostRepeats) runs.push_back(&result);
  }
  std::vector<Observation> observations;
  observations.reserve(runs_by_work.size());
  for (const auto& [work, runs] : runs_by_work) {
    const int64_t tokens = is_prefill ? runs[0]->test.speed()->tokens : 1;
    observations.push_back(pool_repeats(usual_seconds(work, device, phase, engine_ == "cpu"),
                                        static_cast<double>(tokens), runs,
                                        usual_error_factor(work, device, phase)));
  }
  return observations.empty() ? nullptr : &found.emplace(observations);
}

std::vector<EngineRecord> gather_engine_records(const std::vector<Result>& results,
                                                int default_threads) {
  std::vector<EngineRecord> records;
  for (const Result& result : results) {
    if (!is_representative(result, default_threads)) continue;
    const std::string engine = engine_of(result);
    auto record = std::find_if(records.begin(), records.end(),
                               [&](const EngineRecord& one) { return one.engine() == engine; });
    if (record == records.end()) record = records.emplace(record, engine);
    record->add(result);
  }
  return records;
}

}  // namespace dyno
