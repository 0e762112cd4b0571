#include "commands/common/run_summary.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "commands/sweep/winner.h"
#include "model/cost/model_layout.h"
#include "render/cells.h"
#include "render/shared_notes.h"

namespace dyno {
namespace {

constexpr size_t kMostNamedModels = 3;
constexpr size_t kMostWinnerNotes = 4;

std::string layout_note_of(const Result& result) {
  if (!result.settings.has(setting_key::kLayout)) return "";
  return layout_note(
      result.settings.text(setting_key::kLayout),
      static_cast<double>(result.settings.get(setting_key::kRepackedPercent).value_or(0)) / 100,
      result.metrics.get(metric_key::kWeightGrowth).value_or(0));
}

std::vector<std::string> build_facts(const Result& result) {
  std::vector<std::string> facts;
  const auto add = [&](const std::string& fact, const char* before = "", const char* after = "") {
    if (!fact.empty() && fact != result.backend && !fact.ends_with("unknown")) {
      facts.push_back(before + fact + after);
    }
  };
  for (const auto key : {setting_key::kCommand, setting_key::kFolder, setting_key::kUrl}) {
    add(result.settings.text(key));
  }
  add(result.settings.text(setting_key::kServedModel), "model ");
  add(result.settings.text(setting_key::kServerVersion), "version ");
  add(result.settings.text(setting_key::kBuildCommit), "build ");
  add(result.settings.text(setting_key::kInstructionSet), "", " kernels");
  if (const auto tuned = result.settings.get(setting_key::kTunedPlans)) {
    const double all = *tuned + result.settings.get(setting_key::kHeuristicPlans).value_or(0);
    add(*tuned == 0 ? "not tuned" : fmt::format("{} of {} shapes tuned", *tuned, all));
  }
  add(result.settings.text(setting_key::kLora), "adapter ");
  add(result.device, "on ");
  if (result.status == Status::kOk && !facts.empty()) {
    add(result.settings.text(setting_key::kKvType), "", " KV cache");
    add(layout_note_of(result));
  }
  return facts;
}

std::string winner_note(const std::string& test, const sweep::Winner& winner) {
  const Result& best = *winner.result;
  if (winner.runner_up == nullptr) {
    return fmt::format("{} runs {} at {} tok/s.", best.label, test, value_cell(&best));
  }
  if (winner.is_close) {
    return fmt::format("In {}, {} and {} are too close to call, at {} and {} tok/s.", test,
                       best.label, winner.runner_up->label, value_cell(&best),
                       value_cell(winner.runner_up));
  }
  return fmt::format("{} is the fastest in {}, at {} tok/s, where {} has {}.", best.label, test,
                     value_cell(&best), winner.runner_up->label, value_cell(winner.runner_up));
}

}  // namespace

std::string models_line(const Run& run) {
  std::set<std::string> models;
  for (const Result& result : run.results) {
    // A checkup's kernels and rankings name other models than the one that it ran.
    if (run.command != RunCommand::kCheckup || result.is_engine_speed()) {
      models.insert(result.model);
    }
  }
  if (run.command == RunCommand::kPredict) {
    for (const RankedModel& model : run.prediction.models) {
      models.insert(model.ranked_forecast().model);
    }
  }
  models.erase("");
  return models.size() > kMostNamedModels ? fmt::format("{} models", models.size())
                                          : join({models.begin(), models.end()}, ", ");
}

std::string hardware_line(const Run& run) {
  const Properties& facts = run.machine;
  if (run.command == RunCommand::kImport || !facts.has(fact_key::kCpu)) return "";
  const auto bytes = facts.get(fact_key::kMemoryBytes);
  std::vector<std::string> parts{
      facts.text(fact_key::kGpus), facts.text(fact_key::kCpu),
      facts.has(fact_key::kCores) ? counted(facts.text(fact_key::kCores), "core") : "",
      bytes ? format_bytes(*bytes) : "", facts.text(fact_key::kOs)};
  std::erase(parts, "");
  std::string own = join(parts, ", ");
  std::set<std::string> remote;
  bool has_local = false;
  for (const Result& result : run.results) {
    if (result.metrics.get(metric_key::kRemote).value_or(false)) {
      remote.insert(result.label);
    } else {
      has_local |= result.value && result.kind != ResultKind::kProbe;
    }
  }
  if (remote.empty()) return own;
  if (!has_local) return "another machine, measured from " + own;
  return fmt::format("{}; {} ran on another machine", own,
                     join({remote.begin(), remote.end()}, ", "));
}

std::vector<std::string> build_notes(const Run& run) {
  std::vector<LabelledText> texts;
  std::map<std::string, std::set<std::pair<std::string, std::string>>> builds_of;
  const bool is_of_kernels = run.command == RunCommand::kKernels;
  // A result that has a value knows more than one that failed.
  for (const bool wants_value : {true, false}) {
    for (const Result& result : run.results) {
      const bool is_engine =
          result.is_engine_speed() || result.kind == ResultKind::kTraffic || is_of_kernels;
      if (!is_engine || result.value.has_value() != wants_value) continue;
      auto& builds = builds_of[result.label];
      if (!wants_value && !builds.empty()) continue;
      if (builds.emplace(result.settings.text(setting_key::kBuildCommit), result.device).second) {
        texts.push_back({result.label, build_facts(result)});
      }
      // One label of an import may stand for any number of people's builds and machines.
      if (run.command == RunCommand::kImport && builds.size() > 1) return {};
    }
  }
  return each_fact_once(texts);
}

std::vector<std::string> winner_notes(const Run& run) {
  std::vector<std::string> tests;
  std::map<std::string, std::vector<const Result*>> by_test;
  std::set<std::string> threads;
  for (const Result& result : run.results) {
    if (result.is_engine_speed() && result.settings.has(setting_key::kThreads)) {
      threads.insert(result.settings.text(setting_key::kThreads));
    }
  }
  for (const Result& result : run.results) {
    if (!result.is_engine_speed() || !result.value) continue;
    std::string test =
        result.test.name() + (result.depth > 0 ? fmt::format(" at depth {}", result.depth) : "");
    if (const auto parallel = result.settings.get(setting_key::kParallel)) {
      test += fmt::format(" with {} at once", *parallel);
    }
    if (const auto own = result.settings.get(setting_key::kThreads); own && threads.size() > 1) {
      test += " on " + counted(std::to_string(*own), "thread");
    }
    if (!by_test.contains(test)) tests.push_back(test);
    by_test[test].push_back(&result);
  }
  std::vector<std::string> notes;
  for (const std::string& test : tests) {
    const std::optional<sweep::Winner> winner = sweep::find_winner(by_test[test]);
    if (winner && notes.size() < kMostWinnerNotes) notes.push_back(winner_note(test, *winner));
  }
  return notes;
}

}  // namespace dyno
