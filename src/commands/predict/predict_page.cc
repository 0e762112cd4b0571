#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "commands/predict/predict_pages.h"
#include "results/run.h"

namespace dyno {
namespace {

std::string context_cell(const Forecast& forecast) {
  if (!forecast.max_context) return "unknown";
  return *forecast.max_context > 0 ? std::to_string(*forecast.max_context) : "none";
}

std::string bytes_or_dash(int64_t bytes) {
  return bytes > 0 ? format_bytes(bytes) : "-";
}

const char* need_cell(NeedVerdict need) {
  if (need == NeedVerdict::kMetIfItFits) return "if it fits";
  return need == NeedVerdict::kMet ? "yes" : "no";
}

const char* need_sentence(NeedVerdict need) {
  if (need == NeedVerdict::kMetIfItFits) return "It meets the need if it fits.";
  return need == NeedVerdict::kMet ? "It meets the need." : "It does not meet the need.";
}

Page memory_page(const Forecast& forecast) {
  Page page{
      .heading = fmt::format("{} on {}", forecast.model, forecast.label),
      .subheading = fmt::format("Fits with a context of {}: {}. Largest context{}: {}.",
                                forecast.context, fit_cell(forecast),
                                forecast.is_whole ? "" : " at that split", context_cell(forecast))};
  page.table.columns = {
      {"device"},          {"weights", "", true}, {"KV cache", "", true}, {"buffers", "", true},
      {"total", "", true}, {"usable", "", true}};
  for (const MemoryForecast& memory : forecast.memory) {
    page.table.rows.push_back(
        {memory.device, bytes_or_dash(memory.used.weight_bytes),
         bytes_or_dash(memory.used.cache_bytes), bytes_or_dash(memory.used.buffer_bytes),
         format_bytes(memory.used.total_bytes()), bytes_or_dash(memory.usable_bytes)});
  }
  return page;
}

Page speeds_page(const Forecast& forecast, const Prediction& prediction) {
  std::set<int> depths;
  for (const SpeedForecast& speed : forecast.speeds) depths.insert(speed.test.depth);
  Page page;
  page.table.columns = {{"depth", "", true}};
  for (const int depth : depths) {
    std::vector<std::string>& row = page.table.rows.emplace_back(1, std::to_string(depth));
    for (const auto phase : {SpeedTest::Phase::kDecode, SpeedTest::Phase::kPrefill}) {
      const SpeedForecast* speed = forecast.find_speed(phase, depth);
      if (speed == nullptr) continue;
      row.insert(row.end(),
                 {speed_cell(speed, prediction), error_band_cell(*speed), speed->basis.name()});
      if (depth != *depths.begin()) continue;
      page.table.columns.insert(
          page.table.columns.end(),
          {{(speed->test.is_prefill() ? "prefill " : "decode ") + speed->test.name(), "tok/s",
            true},
           {"error", "band", true},
           {"basis"}});
    }
  }
  return page;
}

std::vector<std::string> ranking_cells(const RankedModel& model, const Prediction& prediction) {
  const Forecast& forecast = model.ranked_forecast();
  const SpeedForecast* decode = forecast.find_speed(SpeedTest::Phase::kDecode, model.ranked_depth);
  const SpeedForecast* prefill =
      forecast.find_speed(SpeedTest::Phase::kPrefill, model.ranked_depth);
  return {forecast.model,
          format_bytes(forecast.total_memory().total_bytes()),
          fit_cell(forecast),
          context_cell(forecast),
          std::to_string(model.ranked_depth),
          speed_cell(decode, prediction),
          decode == nullptr ? "-" : error_band_cell(*decode),
          speed_cell(prefill, prediction),
          decode == nullptr ? "-" : decode->basis.name()};
}

Page ranking_page(const Prediction& prediction) {
  const RankedModel& best = prediction.models.front();
  const bool has_need = best.meets_need.has_value();
  const std::string& backend = best.ranked_forecast().label;
  const bool has_one_backend = std::all_of(
      prediction.models.begin(), prediction.models.end(),
      [&](const RankedModel& model) { return model.ranked_forecast().label == backend; });
  Page page{.heading = has_need ? "The largest model that meets the need comes first"
                                : "The fastest model that fits comes first",
            .subheading = has_one_backend ? "On " + backend : ""};
  page.table.columns = {{"model"},
                        {"memory", "", true},
                        {"fits"},
                        {"largest", "context", true},
                        {"depth", "", true},
                        {"decode", "tok/s", true},
                        {"error", "band", true},
                        {"prefill", "tok/s", true},
                        {"basis"}};
  if (has_need) page.table.columns.push_back({"meets", "need"});
  if (!has_one_backend) page.table.columns.push_back({"backend"});
  for (const RankedModel& model : prediction.models) {
    std::vector<std::string>& row = page.table.rows.emplace_back(ranking_cells(model, prediction));
    if (has_need) row.emplace_back(need_cell(model.need_on(model.ranked_forecast())));
    if (!has_one_backend) row.push_back(model.ranked_forecast().label);
  }
  return page;
}

std::vector<Page> forecast_pages(const Prediction& prediction) {
  if (prediction.models.empty()) return {};
  const RankedModel& best = prediction.models.front();
  std::vector<Page> pages;
  std::vector<std::string> checks;
  if (prediction.models.size() > 1) {
    pages.push_back(ranking_page(prediction));
    checks.push_back(best.ranked_forecast().check_command);
  } else {
    for (const Forecast& forecast : best.forecasts) {
      Page speeds = speeds_page(forecast, prediction);
      if (best.meets_need.has_value() && &forecast == &best.ranked_forecast()) {
        speeds.notes.emplace_back(need_sentence(best.need_on(forecast)));
      }
      pages.insert(pages.end(), {memory_page(forecast), speeds});
      checks.push_back(forecast.check_command);
    }
  }
  pages.push_back({.notes = {"Assumed:\n" + join(prediction.assumptions, "\n"),
                             "Check it with:\n" + join(checks, "\n")}});
  return pages;
}

}  // namespace

std::string fit_cell(const Forecast& forecast) {
  if (forecast.fit != Fit::kFits) return forecast.fit == Fit::kUnknown ? "unknown" : "no";
  if (!forecast.offload) return "yes";
  const GpuOffload& offload = *forecast.offload;
  // -ngl counts the LM head as one more layer.
  if (offload.gpu_layers <= forecast.model_layers) {
    return fmt::format("with -ngl {}", offload.gpu_layers);
  }
  return offload.cpu_expert_layers > 0
             ? fmt::format("with --n-cpu-moe {}", offload.cpu_expert_layers)
             : "yes";
}

std::string speed_cell(const SpeedForecast* speed, const Prediction& prediction) {
  if (speed == nullptr) return "-";
  return format_number(speed->tokens_per_second) + (prediction.disturbance ? "*" : "");
}

std::string error_band_cell(const SpeedForecast& speed) {
  return format_number(speed.error_band.low) + "-" + format_number(speed.error_band.high);
}

std::vector<std::string> prediction_problems(const Prediction& prediction, Failures failures) {
  std::vector<std::string> notes;
  std::set<std::string> seen;
  const auto add = [&](const std::string& note) {
    if (seen.insert(note).second) notes.push_back(note);
  };
  const auto add_failure = [&](const std::string& model, Status status, const std::string& reason) {
    if (failures == Failures::kLeftOut) return;
    add(fmt::format("{}: {}: {}", model, status_name(status), reason));
  };
  for (const RankedModel& model : prediction.models) {
    for (const Forecast& forecast : model.forecasts) {
      for (const Warning& warning : forecast.warnings) add("Note: " + warning.message);
      if (forecast.max_context) continue;
      add_failure(forecast.model, Status::kUnavailable, forecast.why_no_max_context);
    }
  }
  for (const ForecastFailure& failure : prediction.failures) {
    add_failure(failure.model, failure.status, failure.reason);
  }
  return notes;
}

RunPages predict_pages(const Run& run, Medium medium) {
  return {.results = forecast_pages(run.prediction),
          .problems = prediction_problems(run.prediction, failures_in(medium))};
}

}  // namespace dyno
