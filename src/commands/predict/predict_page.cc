#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/common/run_pages.h"

namespace dyno {
namespace {

// One model on one backend.
struct Forecast {
  std::vector<const Result*> memory;
  std::map<int64_t, std::pair<const Result*, const Result*>> speeds_by_depth;  // Prefill, decode.
  std::optional<double> largest_context;

  const Result& any() const { return *memory.front(); }
};

std::vector<Forecast> forecasts_of(const Run& run) {
  std::vector<Forecast> forecasts;
  const Result* before = nullptr;
  for (const Result& result : run.results) {
    if (result.kind != ResultKind::kPredict || !result.value) continue;
    if (before == nullptr ||
        (result.test == FixedTest::kMemory && before->test != FixedTest::kMemory)) {
      forecasts.emplace_back();
    }
    before = &result;
    Forecast& forecast = forecasts.back();
    if (result.test == FixedTest::kMemory) forecast.memory.push_back(&result);
    if (result.test == FixedTest::kContext) forecast.largest_context = *result.value;
    if (result.test.is_prefill()) forecast.speeds_by_depth[result.depth].first = &result;
    if (result.test.is_decode()) forecast.speeds_by_depth[result.depth].second = &result;
  }
  return forecasts;
}

std::string fit_cell(const Result& result) {
  const std::string fits = property_text(result.metrics, "fits");
  if (fits != "true") return fits.empty() ? "unknown" : "no";
  const double layers = property_number(result.metrics, "model_layers").value_or(0) + 1;
  const double offloaded = static_cast<double>(
      result.settings.get(setting_key::kGpuLayers).value_or(std::llround(layers)));
  const double experts = result.settings.get(setting_key::kCpuExperts).value_or(0);
  if (offloaded < layers) return fmt::format("with -ngl {}", offloaded);
  return experts > 0 ? fmt::format("with --n-cpu-moe {}", experts) : "yes";
}

std::string context_cell(const Forecast& forecast) {
  if (!forecast.largest_context) return "unknown";
  return *forecast.largest_context > 0 ? fmt::format("{:.0f}", *forecast.largest_context) : "none";
}

// Empty if no need was given.
std::string need_cell(const Result& result) {
  if (result.metrics.contains("meets_need_if_it_fits")) return "if it fits";
  if (!result.metrics.contains("meets_need")) return "";
  return property_text(result.metrics, "meets_need") == "true" ? "yes" : "no";
}

std::string need_sentence(const Result& result) {
  if (result.metrics.contains("meets_need_if_it_fits")) return "It meets the need if it fits.";
  return property_text(result.metrics, "meets_need") == "true" ? "It meets the need."
                                                               : "It does not meet the need.";
}

Page memory_page(const Forecast& forecast) {
  const Result& any = forecast.any();
  Page page{.heading = fmt::format("{} on {}", any.model, any.label),
            .subheading = fmt::format(
                "Fits with a context of {}: {}. Largest context{}: {}.",
                any.settings.text(setting_key::kContext), fit_cell(any),
                property_text(any.metrics, "is_whole") == "true" ? "" : " at that split",
                context_cell(forecast))};
  page.table.columns = {
      {"device"},          {"weights", "", true}, {"KV cache", "", true}, {"buffers", "", true},
      {"total", "", true}, {"usable", "", true}};
  for (const Result* result : forecast.memory) {
    const auto bytes = [&](const char* key) -> std::string {
      const int64_t count = std::llround(property_number(result->metrics, key).value_or(0));
      return count > 0 ? format_bytes(count) : "-";
    };
    page.table.rows.push_back({result->device, bytes("weight_bytes"), bytes("cache_bytes"),
                               bytes("buffer_bytes"), value_cell(result), bytes("usable_bytes")});
  }
  return page;
}

Page speeds_page(const Forecast& forecast) {
  Page page;
  page.table.columns = {{"depth", "", true}};
  for (const auto& [depth, pair] : forecast.speeds_by_depth) {
    std::vector<std::string>& row = page.table.rows.emplace_back(1, std::to_string(depth));
    for (const Result* result : {pair.second, pair.first}) {
      if (result == nullptr) continue;
      row.insert(row.end(), {value_cell(result), interval_cell(result), result->basis.name()});
      if (page.table.rows.size() > 1) continue;
      page.table.columns.insert(
          page.table.columns.end(),
          {{(result == pair.first ? "prefill " : "decode ") + result->test.name(), "tok/s", true},
           {"error", "band", true},
           {"basis"}});
    }
  }
  return page;
}

Page ranking_page(const std::vector<Forecast>& forecasts) {
  const bool has_need = !need_cell(forecasts.front().any()).empty();
  Page page{.heading = has_need ? "The largest model that meets the need comes first"
                                : "The fastest model that fits comes first"};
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
  std::vector<std::string> backends;  // Each model is ranked on the first that can run it.
  std::optional<double> rank;
  for (const Forecast& forecast : forecasts) {
    const Result& any = forecast.any();
    const std::optional<double> own_rank = property_number(any.metrics, "rank");
    if (std::exchange(rank, own_rank) == own_rank && !backends.empty()) continue;
    backends.push_back(any.label);
    const auto shown = forecast.speeds_by_depth.find(
        static_cast<int64_t>(property_number(any.metrics, "ranked_depth").value_or(0)));
    const auto [prefill, decode] = shown->second;
    double bytes = 0;
    for (const Result* memory : forecast.memory) bytes += memory->value.value();
    auto& row = page.table.rows.emplace_back(std::vector<std::string>{
        any.model, format_bytes(std::llround(bytes)), fit_cell(any), context_cell(forecast),
        std::to_string(shown->first), value_cell(decode), interval_cell(decode),
        value_cell(prefill), decode->basis.name()});
    if (has_need) row.push_back(need_cell(any));
  }
  if (std::count(backends.begin(), backends.end(), backends.front()) == std::ssize(backends)) {
    page.subheading = "On " + backends.front();
    return page;
  }
  page.table.columns.push_back({"backend"});
  for (size_t row = 0; row < backends.size(); ++row) page.table.rows[row].push_back(backends[row]);
  return page;
}

}  // namespace

Page model_ranking_page(const Run& run) {
  const std::vector<Forecast> forecasts = forecasts_of(run);
  return forecasts.empty() ? Page{} : ranking_page(forecasts);
}

std::vector<Page> predict_pages(const Run& run) {
  const std::vector<Forecast> forecasts = forecasts_of(run);
  if (forecasts.empty()) return {};
  const Result& first = forecasts.front().any();
  std::vector<Page> pages;
  std::vector<std::string> checks;
  if (property_number(forecasts.back().any().metrics, "rank") > 1) {
    pages.push_back(ranking_page(forecasts));
    checks.push_back(property_text(first.metrics, "check"));
  } else {
    for (const Forecast& forecast : forecasts) {
      pages.insert(pages.end(), {memory_page(forecast), speeds_page(forecast)});
      checks.push_back(property_text(forecast.any().metrics, "check"));
    }
    if (!need_cell(first).empty()) pages[1].notes.push_back(need_sentence(first));
  }
  pages.push_back({.notes = {"Assumed:\n" + join(run.assumptions, "\n"),
                             "Check it with:\n" + join(checks, "\n")}});
  return pages;
}

}  // namespace dyno
