#include "commands/report/report.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "base/os/environment.h"
#include "base/reporter.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/predict/predict.h"
#include "commands/report/history.h"
#include "hardware/fingerprint.h"
#include "hardware/load.h"
#include "measure/step_status.h"
#include "model/library/model_library.h"
#include "model/library/model_source.h"
#include "model/synthetic/synthetic.h"
#include "store/result_store.h"

namespace dyno {
namespace {

// The latest run of each command is looked for among this many runs.
constexpr int64_t kMaxListedRuns = 2000;
// The histories are drawn from this many of the latest results.
constexpr int64_t kMaxHistoryResults = 20'000;
// The report embeds this much of the end of a failure's log.
constexpr int64_t kLogTailBytes = 8 * kKibibyte;
// It embeds at most this many logs for each run.
constexpr size_t kMaxEmbeddedLogs = 300;

std::string log_tail(const Path& path) {
  std::error_code failure;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, failure));
  if (failure) return "";
  std::string bytes(static_cast<size_t>(std::min(size, kLogTailBytes)), '\0');
  std::ifstream file(path, std::ios::binary);
  file.seekg(size - std::ssize(bytes)).read(bytes.data(), std::ssize(bytes));
  if (size > kLogTailBytes) bytes.erase(0, bytes.find('\n') + 1);
  return file ? printable(decode_text_file(bytes)) : "";
}

void add_logs(ReportedRun& reported) {
  std::set<std::string> seen;
  for (const Result& result : reported.run.results) {
    const std::string path = log_path_of(result);
    if (result.status == Status::kOk || path.empty() || seen.size() == kMaxEmbeddedLogs) continue;
    if (seen.insert(path).second) reported.logs[result.id] = log_tail(path);
  }
}

// A run keeps only its model's name, so the file is looked for in its arguments and in the library.
std::optional<ModelSource> find_source(const Run& run, const std::string& model,
                                       Reporter& reporter) {
  std::vector<std::string> places;
  if (model.starts_with(kSyntheticPrefix)) places.push_back(model);
  for (const std::string& argument : run.arguments) {
    if (to_lower(argument).ends_with(".gguf")) {
      places.push_back(std::filesystem::absolute(expand_home(argument)));
    }
  }
  for (const LibraryModel& found : places.empty() ? list_library() : std::vector<LibraryModel>()) {
    if (found.name == model) return ModelSource(found.path.string(), reporter);
  }
  for (const std::string& place : places) {
    if (ModelSource source(place, reporter); source.name() == model) return source;
  }
  return std::nullopt;
}

LayoutMode layout_mode_of(const Result& speed) {
  for (const LayoutMode mode : {LayoutMode::kRepacked, LayoutMode::kInPlace}) {
    if (speed.settings.text(setting_key::kLayout) == name_of(mode)) return mode;
  }
  return LayoutMode::kAuto;
}

void add_predictions(const Machine& machine, ReportedRun& reported, Invocation& invocation) {
  const Run& run = reported.run;
  std::map<std::string, const Result*> decodes;  // This has the first decode result of each label.
  std::set<int> depths{0};
  for (const Result& result : run.results) {
    if (result.kind != ResultKind::kBench || !result.test.is_decode() ||
        !result.metrics.has(metric_key::kRanOn)) {
      continue;
    }
    decodes.emplace(result.label, &result);
    depths.insert(static_cast<int>(result.depth));
  }
  // The prediction is drawn only as far as the measurements go.
  const bool has_depth = depths.size() > 1;
  if (!has_depth || run.command == RunCommand::kSweep) return;
  const std::vector<EngineRecord> stored = stored_engine_records(machine, invocation, &run);
  const Hardware hardware = hardware_of_probe(reported.probe);
  for (const auto& [label, decode] : decodes) {
    const std::optional<ModelSource> source =
        find_source(run, decode->model, invocation.reporter());
    if (!source) continue;
    const PredictionRequest request{
        .depths = {depths.begin(), depths.end()},
        .prompt_tokens = 0,
        .generated_tokens = decode->test.speed()->tokens,
        .kv_type = find_weight_type(decode->settings.text(setting_key::kKvType))
                       .value_or(TensorType::kF16),
        .layout = layout_mode_of(*decode)};
    Forecast forecast = forecast_model({decode->model, "", source->model()},
                                       decode->ran_on_cpu() ? Hardware{hardware.host} : hardware,
                                       find_engine(BackendSpec::of(*decode), stored), request);
    forecast.label = label;
    reported.forecasts.push_back(std::move(forecast));
  }
}

}  // namespace

std::vector<Run> latest_run_of_each_command(ResultStore& store) {
  std::set<std::string> commands;
  std::vector<Run> runs;
  for (const RunSummary& summary : store.list(kMaxListedRuns)) {
    if (commands.insert(summary.run.command.name()).second) {
      runs.push_back(store.load(summary.run.id));
    }
  }
  if (runs.empty()) throw Error("there are no runs to report on. Make one with: llm-dyno checkup");
  return runs;
}

Report gather_report(std::vector<Run> runs, Invocation& invocation) {
  // A report is still worth having if one of its extras fails.
  const auto optionally = [](const auto& step) { StepStatus().attempt(step); };
  const Machine machine = survey_machine_and_gpus(invocation.reporter());
  std::optional<Fingerprint> fingerprint;
  optionally([&] { fingerprint = load_fingerprint(cache_folder() / "fingerprint.json"); });
  Report report;
  for (Run& run : runs) {
    ReportedRun& reported = report.runs.emplace_back(ReportedRun{std::move(run)});
    const std::vector<Result>& results = reported.run.results;
    std::copy_if(results.begin(), results.end(), std::back_inserter(reported.probe),
                 [](const Result& result) { return result.kind == ResultKind::kProbe; });
    const bool is_of_this_machine =
        fingerprint && fingerprint->describes(reported.run.machine) &&
        !tolerated_more_load(fingerprint->machine, reported.run.machine);
    if (reported.probe.empty() && is_of_this_machine) reported.probe = fingerprint->results;
    if (is_of_this_machine) optionally([&] { add_predictions(machine, reported, invocation); });
    add_logs(reported);
  }
  try {
    report.histories =
        histories_of(report.runs, invocation.store().measured_runs(kMaxHistoryResults));
  } catch (const Error& failure) {
    invocation.reporter().warning(fmt::format("the report has no history: {}", failure.what()));
  }
  return report;
}

}  // namespace dyno
