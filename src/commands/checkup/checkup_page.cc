#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/bench/bench_pages.h"
#include "commands/checkup/checkup_pages.h"
#include "commands/kernels/kernels_pages.h"
#include "commands/predict/predict_pages.h"
#include "model/synthetic/synthetic.h"
#include "results/device_figures.h"
#include "results/run.h"

namespace dyno {
namespace {

// A bandwidth that differs from the probe's by more than this share gets a note.
constexpr double kNotedBandwidthChange = 0.1;

enum class CheckupPart { kProbe, kKernels, kBench };

// Gives the run with only those results that one command would have measured.
Run part_of(Run run, CheckupPart part) {
  std::erase_if(run.results, [&](const Result& result) {
    if (result.kind == ResultKind::kProbe) return part != CheckupPart::kProbe;
    if (result.kind == ResultKind::kKernel) return part != CheckupPart::kKernels;
    return part != CheckupPart::kBench;
  });
  return run;
}

Page ceilings_page(const Run& run) {
  Page page{.heading = "This machine's ceilings"};
  page.table.columns = {{"device"},
                        {"memory", "", true},
                        {"GB/s", "", true},
                        {"fp32 TFLOPS", "", true},
                        {"int8 TOPS", "", true}};
  const std::optional<double> paired = paired_gbps(run.results);
  for (const DeviceFigures& device : summarize_devices(part_of(run, CheckupPart::kProbe).results)) {
    const auto shown = [&](const std::optional<double>& value) {
      return value ? format_number(*value) + (device.is_disturbed ? "*" : "") : "-";
    };
    page.table.rows.push_back({device.name + (device.basis == Basis::kEstimated ? " (rated)" : ""),
                               format_bytes(device.memory_bytes), shown(device.p90),
                               shown(device.fp32), shown(device.int8)});
    if (device.is_cpu() && device.p90 && paired &&
        std::abs(*paired / *device.p90 - 1) > kNotedBandwidthChange) {
      page.notes.push_back(fmt::format(
          "Memory's speed moves here. The engines' ceilings use the {} GB/s read beside them.",
          format_number(*paired)));
    }
  }
  return page;
}

// Adds what a reader must know before believing a row.
void add_row_notes(const Result& speed, std::vector<std::string>& notes) {
  const auto add = [&](const std::string& note) {
    if (std::find(notes.begin(), notes.end(), note) == notes.end()) notes.push_back(note);
  };
  if (!speed.value) add(fmt::format("{}: {}", speed.label, speed.reason));
  for (const Warning& warning : speed.warnings) {
    if (warning.rule().qualifies_figure) add("Note: " + warning.message);
  }
}

// A checkup runs one prefill test and one decode test on each backend.
struct BackendSpeeds {
  const Result* prefill = nullptr;
  const Result* decode = nullptr;
};

std::vector<BackendSpeeds> speeds_by_backend(const Run& run) {
  std::vector<BackendSpeeds> backends;
  std::map<std::string, size_t> places;
  for (const Result& result : run.results) {
    if (!result.is_engine_speed()) continue;
    const auto [place, is_new] = places.emplace(result.label, backends.size());
    if (is_new) backends.emplace_back();
    BackendSpeeds& speeds = backends[place->second];
    if (result.test.is_prefill()) speeds.prefill = &result;
    if (result.test.is_decode()) speeds.decode = &result;
  }
  std::erase_if(backends, [](const BackendSpeeds& speeds) {
    return speeds.prefill == nullptr || speeds.decode == nullptr;
  });
  return backends;
}

// A backend that ran shorter tests or fewer rounds than the `fastest` says so under the table.
void add_measured_row(const BackendSpeeds& speeds, const BackendSpeeds& fastest, Page& page) {
  const auto [prefill, decode] = speeds;
  page.table.rows.push_back({decode->label, value_cell(prefill), share_cell(prefill),
                             value_cell(decode), interval_cell(decode), share_cell(decode),
                             share_interval_cell(decode)});
  const size_t rounds = std::max(prefill->samples.size(), decode->samples.size());
  if (prefill->test != fastest.prefill->test || decode->test != fastest.decode->test ||
      rounds != fastest.decode->samples.size()) {
    page.notes.push_back(fmt::format("To fit its time, {} ran {} and {} in {}.", decode->label,
                                     prefill->test, decode->test,
                                     counted(std::to_string(rounds), "round")));
  }
  add_row_notes(*prefill, page.notes);
  add_row_notes(*decode, page.notes);
}

// There is room for only the first sentence of the reason. A server that we left alone is the
// exception: its reason goes on to say how to allow the measurement, and that becomes a note.
void add_failed_row(const Result& failure, Page& page) {
  const std::string& reason = failure.reason;
  page.table.rows.push_back({failure.label, fmt::format("{}: {}", status_name(failure.status),
                                                        reason.substr(0, reason.find(". ")))});
  if (const size_t step = reason.find(". To "); step != std::string::npos) {
    page.notes.push_back(failure.label + ":" + reason.substr(step + 1));
  }
}

Page engines_page(const Run& run) {
  const std::vector<BackendSpeeds> backends = speeds_by_backend(run);
  if (backends.empty()) return {};
  // The fastest backend had time for the longest tests, so the columns are named after those.
  const BackendSpeeds& fastest = *std::max_element(
      backends.begin(), backends.end(),
      [](const auto& left, const auto& right) { return left.decode->value < right.decode->value; });
  Page page{.heading =
                fmt::format("Engines on {}, in tok/s over {}", fastest.decode->model,
                            counted(std::to_string(fastest.decode->samples.size()), "round"))};
  page.table.columns = {{"backend"},
                        {"prefill", fastest.prefill->test.name(), true},
                        {"of", "ceiling", true},
                        {"decode", fastest.decode->test.name(), true},
                        {"95%", "interval", true},
                        {"of", "ceiling", true},
                        {"95%", "interval", true}};
  for (const BackendSpeeds& speeds : backends) {
    if (speeds.prefill->value || speeds.decode->value) {
      add_measured_row(speeds, fastest, page);
    } else {
      add_failed_row(*speeds.decode, page);
    }
  }
  if (backends.size() == 1) {
    page.notes.emplace_back(
        "To add a llama.cpp build: llm-dyno bench MODEL --backend llama-bench=PATH --backend cpu");
  }
  page.is_lead = true;
  return page;
}

// Notes what failed outside the engines' table, and sums up the kernels.
std::vector<std::string> kernel_notes(const Run& run) {
  std::vector<double> shares;
  std::vector<std::string> notes;
  for (const Result& result : run.results) {
    const std::optional<double> share = result.metrics.get(metric_key::kShareOfRoof);
    if (result.kind == ResultKind::kKernel && share) shares.push_back(*share);
    if (result.kind != ResultKind::kBench && result.is_failure()) {
      notes.push_back(fmt::format("{} failed: {}", result.test, result.reason));
    }
  }
  for (const ForecastFailure& failure : run.prediction.failures) {
    if (failure.status != Status::kError) continue;
    notes.push_back(fmt::format("The prediction for {} failed: {}", failure.model, failure.reason));
  }
  if (shares.empty()) return notes;
  notes.push_back(fmt::format("Our kernels: half of {} cases reach {:.0f}% of their roof or more.",
                              shares.size(), 100 * median(shares)));
  return notes;
}

Page best_models_page(const Prediction& prediction) {
  if (prediction.models.empty()) return {};
  const Forecast& best = prediction.models.front().ranked_forecast();
  Page page{.heading = fmt::format("What to run at a context of {}; 'llm-dyno predict' has more",
                                   best.context),
            .subheading = prediction.rule};
  page.table.columns = {
      {"model"}, {"memory", "", true}, {"runs on"}, {"decode", "", true}, {"error band", "", true},
      {"basis"}};
  for (const RankedModel& model : prediction.models) {
    const Forecast& forecast = model.ranked_forecast();
    const size_t prefix =
        forecast.model.starts_with(kSyntheticPrefix) ? kSyntheticPrefix.size() : 0;
    auto& cells = page.table.rows.emplace_back(
        std::vector{forecast.model.substr(prefix),
                    format_bytes(forecast.total_memory().total_bytes()), place_cell(forecast)});
    const SpeedForecast* decode = ranked_decode(model);
    if (decode == nullptr || forecast.fit == Fit::kDoesNotFit) continue;
    cells.insert(cells.end(),
                 {speed_cell(decode, prediction), error_band_cell(*decode), decode->basis.name()});
  }
  return page;
}

RunPages checkup_screen(const Run& run) {
  Page engines = engines_page(run);
  for (std::string& note : kernel_notes(run)) engines.notes.push_back(std::move(note));
  Page advice{.notes = advice_notes(run)};
  if (!run.complete) advice.notes.emplace_back("This checkup did not finish.");
  return {.results = {ceilings_page(run), engines, advice, best_models_page(run.prediction)}};
}

RunPages checkup_report(const Run& run) {
  Page kernels = kernels_page(part_of(run, CheckupPart::kKernels));
  if (!kernels.heading.empty()) {
    kernels.subheading =
        kernels.heading + (kernels.subheading.empty() ? "" : "; " + kernels.subheading);
  }
  kernels.heading = "Kernels";
  std::vector<Page> pages = bench_pages(part_of(run, CheckupPart::kBench), Medium::kReport).results;
  pages.insert(pages.begin(), ceilings_page(run));
  pages.insert(pages.end(), {best_models_page(run.prediction), kernels});
  RunPages report = with_findings(std::move(pages), run, Medium::kReport);
  for (std::string& note : prediction_problems(run.prediction, Failures::kLeftOut)) {
    report.problems.push_back(std::move(note));
  }
  return report;
}

}  // namespace

RunPages checkup_pages(const Run& run, Medium medium) {
  return medium == Medium::kReport ? checkup_report(run) : checkup_screen(run);
}

}  // namespace dyno
