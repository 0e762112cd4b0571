#include "commands/report/history.h"

#include <algorithm>
#include <set>

#include "backends/spec.h"
#include "base/error.h"
#include "model/cost/model_layout.h"

namespace dyno {
namespace {

// Results with the same title are one history. The title is empty for a result that belongs in
// none, because it is no speed or kernel time, was disturbed, or was not measured here.
std::string history_title(const Result& result, const Run& run) {
  const bool is_speed = result.kind == ResultKind::kKernel || result.is_engine_speed();
  if (!is_speed || !(result.value > 0) || result.basis != Basis::kMeasured ||
      result.is_saved_baseline() || result.is_disturbed()) {
    return "";
  }
  const bool is_of_sweep = run.command == RunCommand::kSweep;
  std::string title =
      fmt::format("{}{}{} on {}", result.kind == ResultKind::kBench ? result.model + " " : "",
                  result.test, result.depth > 0 ? fmt::format(" at depth {}", result.depth) : "",
                  is_of_sweep ? result.label : BackendSpec::of(result).text());
  for (const char* key :
       {setting_key::kThreads.name, setting_key::kKvType.name, setting_key::kParallel.name,
        setting_key::kVariant.name, setting_key::kLink.name, setting_key::kLora.name}) {
    const std::string value = property_text(result.settings, key);
    if (!value.empty()) title += fmt::format(", {} {}", key, value);
  }
  // A run from before there were layouts was repacked, so that layout goes unnamed.
  const std::string layout = result.settings.text(setting_key::kLayout);
  if (!layout.empty() && layout != name_of(LayoutMode::kRepacked)) title += ", layout " + layout;
  return title;
}

std::string machine_key(const Run& run) {
  return run.machine.text(fact_key::kCpu) + run.machine.text(fact_key::kCores) +
         run.machine.text(fact_key::kGpus);
}

std::vector<double> as_speeds(const Result& result) {
  std::vector<double> speeds = result.samples;
  for (double& speed : speeds) speed = is_time(result.unit) ? 1 / speed : speed;
  return speeds;
}

std::string regression_of(const Result& result, const Run& run, const Result* before) {
  for (const Comparison& comparison : run.comparisons) {
    if (comparison.candidate != result.id || !comparison.confirmed) continue;
    return fmt::format("{:.0f}% slower than its baseline, in paired rounds",
                       100 * (1 - comparison.ratio));
  }
  if (before == nullptr || before->samples.empty() || result.samples.empty()) return "";
  const Comparison unpaired =
      compare_unpaired(as_speeds(*before), as_speeds(result), kDefaultThreshold, 1);
  if (unpaired.verdict != Verdict::kSlower) return "";
  return fmt::format("{:.0f}% slower than the run before", 100 * (1 - unpaired.ratio));
}

}  // namespace

std::vector<History> histories_of(const std::vector<ReportedRun>& shown,
                                  const std::vector<Run>& stored) {
  struct Track {
    History history;
    const Result* latest = nullptr;
  };
  std::map<std::pair<std::string, std::string>, Track> tracks;
  for (const ReportedRun& reported : shown) {
    for (const Result& result : reported.run.results) {
      const std::string title = history_title(result, reported.run);
      if (!title.empty()) {
        tracks.insert({{machine_key(reported.run), title}, {{title, result.unit.name()}}});
      }
    }
  }
  for (const Run& run : stored) {
    for (const Result& result : run.results) {
      const auto found = tracks.find({machine_key(run), history_title(result, run)});
      if (found == tracks.end()) continue;
      Track& track = found->second;
      // A sweep that is run again lists its finished cells again.
      if (track.latest != nullptr && track.latest->samples == result.samples &&
          track.latest->value == result.value) {
        continue;
      }
      track.history.points.push_back({run.id, run.started, result.value.value(), result.interval,
                                      regression_of(result, run, track.latest)});
      track.latest = &result;
    }
  }
  std::vector<History> histories;
  for (auto& entry : tracks) {
    if (entry.second.history.points.size() > 1) {
      histories.push_back(std::move(entry.second.history));
    }
  }
  return histories;
}

}  // namespace dyno
