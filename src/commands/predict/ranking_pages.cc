#include "commands/predict/ranking_pages.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "commands/predict/forecast_cells.h"

namespace dyno {
namespace {

const char* need_cell(NeedVerdict need) {
  if (need == NeedVerdict::kMetIfItFits) return "if it fits";
  return need == NeedVerdict::kMet ? "yes" : "no";
}

// A model of the catalogue is named NAME:QUANT. Any other has no quant apart from its name.
std::pair<std::string, std::string> name_and_quant(const RankedModel& model) {
  const std::string& name = model.ranked_forecast().model;
  if (model.repository.empty()) return {name, ""};
  return {name.substr(0, name.rfind(':')), name.substr(name.rfind(':') + 1)};
}

std::string ranked_band_cell(const RankedModel& model) {
  const SpeedForecast* decode = ranked_decode(model);
  return decode == nullptr ? "-" : error_band_cell(*decode);
}

// Says what the speeds rest on, as in "On llama-bench, estimated, at a context of 8192".
std::string conditions_line(const Prediction& prediction) {
  std::set<std::string> backends;
  std::set<std::string> bases;
  for (const RankedModel& model : prediction.models) {
    const SpeedForecast* decode = ranked_decode(model);
    if (decode == nullptr) continue;
    backends.insert(model.ranked_forecast().label);
    bases.insert(decode->basis.name());
  }
  const RankedModel& best = prediction.models.front();
  const int64_t context = best.ranked_forecast().context;
  if (backends.empty()) return fmt::format("At a context of {}", context);
  return fmt::format("On {}, {}, at a context of {}", fmt::join(backends, " or "),
                     fmt::join(bases, " or "), context);
}

std::string first_token_note(const Prediction& prediction) {
  const RankedModel& best = prediction.models.front();
  return fmt::format("Decode is at depth {}, and the first token follows a prompt of {}.",
                     best.ranked_depth, best.ranked_forecast().context);
}

// Names the models that run on another backend than the best one does.
void note_other_backends(const Prediction& prediction, Page& page) {
  std::map<std::string, std::vector<std::string>> by_backend;
  for (const RankedModel& model : prediction.models) {
    if (ranked_decode(model) == nullptr) continue;
    by_backend[model.ranked_forecast().label].push_back(name_and_quant(model).first);
  }
  if (by_backend.size() < 2) return;
  const auto fewest = std::min_element(
      by_backend.begin(), by_backend.end(),
      [](const auto& left, const auto& right) { return left.second.size() < right.second.size(); });
  page.notes.push_back(fmt::format("On {}:\n{}", fewest->first, join(fewest->second, "\n")));
}

Page catalogue_table(const Prediction& prediction, bool meets_need) {
  Page page;
  page.table.columns = {{"model"},
                        {"quant"},
                        {"memory", "", true},
                        {"on"},
                        {"decode", "tok/s", true},
                        {"error", "band", true},
                        {"first", "token, s", true}};
  for (const RankedModel& model : prediction.models) {
    const Forecast& forecast = model.ranked_forecast();
    if (forecast.fit == Fit::kDoesNotFit || model.meets_need != meets_need) continue;
    const auto [name, quant] = name_and_quant(model);
    page.table.rows.push_back({name, replace_all(quant, "UD-", ""),
                               format_bytes(forecast.total_memory().total_bytes()),
                               place_cell(forecast), speed_cell(ranked_decode(model), prediction),
                               ranked_band_cell(model), first_token_cell(forecast)});
  }
  return page;
}

std::string remedy_cell(const Remedies& remedies) {
  if (remedies.system_bytes) {
    return fmt::format("{} GiB of RAM", *remedies.system_bytes / kGibibyte);
  }
  if (remedies.context) return fmt::format("--context {}", *remedies.context);
  return "more than one change";
}

Page too_large_page(const Prediction& prediction) {
  Page page{.heading = "These do not fit in any quant"};
  page.table.columns = {{"model"}, {"least quant"}, {"would run with"}};
  for (const RankedModel& model : prediction.models) {
    const Forecast& forecast = model.ranked_forecast();
    if (forecast.fit != Fit::kDoesNotFit) continue;
    const auto [name, quant] = name_and_quant(model);
    page.table.rows.push_back(
        {name, replace_all(quant, "UD-", ""), remedy_cell(forecast.remedies)});
  }
  return page.table.rows.empty() ? Page{} : page;
}

std::vector<std::string> versus_cells(const RankedModel* model, const Prediction& prediction) {
  if (model == nullptr || ranked_decode(*model) == nullptr) return {"-", "-", "-"};
  const Forecast& forecast = model->ranked_forecast();
  const std::string quant = replace_all(name_and_quant(*model).second, "UD-", "");
  const bool is_split = place_cell(forecast) == "both";
  return {quant.empty() ? place_cell(forecast) : quant + (is_split ? "+" : ""),
          speed_cell(ranked_decode(*model), prediction), first_token_cell(forecast)};
}

}  // namespace

Page ranking_page(const Prediction& prediction) {
  const RankedModel& best = prediction.models.front();
  const bool has_need = best.meets_need.has_value();
  const bool has_one_backend = std::all_of(
      prediction.models.begin(), prediction.models.end(), [&](const RankedModel& model) {
        return model.ranked_forecast().label == best.ranked_forecast().label;
      });
  Page page{.heading = prediction.rule, .subheading = conditions_line(prediction)};
  page.table.columns = {{"model"},
                        {"memory", "", true},
                        {"fits"},
                        {"largest", "context", true},
                        {"expected", "loss", true},
                        {"decode", "tok/s", true},
                        {"error", "band", true},
                        {"prefill", "tok/s", true},
                        {"first", "token, s", true}};
  if (has_need) page.table.columns.push_back({"meets", "need"});
  if (!has_one_backend) page.table.columns.push_back({"backend"});
  for (const RankedModel& model : prediction.models) {
    const Forecast& forecast = model.ranked_forecast();
    std::vector<std::string>& row = page.table.rows.emplace_back(std::vector{
        forecast.model, format_bytes(forecast.total_memory().total_bytes()), fit_cell(forecast),
        context_cell(forecast), fmt::format("{:.3f}", model.expected_loss.value_or(0)),
        speed_cell(ranked_decode(model), prediction), ranked_band_cell(model),
        speed_cell(forecast.find_speed(SpeedTest::Phase::kPrefill, model.ranked_depth), prediction),
        first_token_cell(forecast)});
    if (has_need) row.emplace_back(need_cell(model.need_on(forecast)));
    if (!has_one_backend) row.push_back(forecast.label);
  }
  if (ranked_decode(best) != nullptr) page.notes.push_back(first_token_note(prediction));
  page.notes.emplace_back(
      "The loss is the KL divergence that an 8B model has in these weight types.");
  return page;
}

std::vector<Page> catalogue_pages(const Prediction& prediction) {
  Page good = catalogue_table(prediction, true);
  good.heading = prediction.rule;
  good.subheading = conditions_line(prediction);
  if (good.table.rows.empty()) {
    good = {.notes = {"No model meets the need. Try a lower --min-speed or --context."}};
  }
  Page slow = catalogue_table(prediction, false);
  slow.heading = "These are too slow even in their fastest quant";
  if (slow.table.rows.empty()) slow = {};
  Page notes;
  if (ranked_decode(prediction.models.front()) != nullptr) {
    notes.notes.push_back(first_token_note(prediction));
  }
  note_other_backends(prediction, notes);
  return {good, slow, too_large_page(prediction), notes};
}

// A model takes the better of its two ranks.
Page versus_page(const Prediction& prediction) {
  const std::string& first = prediction.models.front().machine;
  const std::string& second = prediction.models.back().machine;
  const bool is_catalogue = !prediction.models.front().repository.empty();
  struct Row {
    std::string name;
    size_t rank = SIZE_MAX;
    std::array<const RankedModel*, 2> sides{};
  };
  std::map<std::string, Row> rows;
  std::array<size_t, 2> ranks{};
  for (const RankedModel& model : prediction.models) {
    const size_t side = model.machine == first ? 0 : 1;
    // Two files may have one name.
    const std::string name = name_and_quant(model).first;
    Row& row = rows[fmt::format("{} {}", name, is_catalogue ? 0 : model.expected_loss.value_or(0))];
    row.name = name;
    row.sides.at(side) = &model;
    ++ranks.at(side);
    if (ranked_decode(model) != nullptr) row.rank = std::min(row.rank, ranks.at(side));
  }
  std::vector<std::pair<std::string, Row>> ordered(rows.begin(), rows.end());
  std::stable_sort(ordered.begin(), ordered.end(), [](const auto& left, const auto& right) {
    return left.second.rank < right.second.rank;
  });
  Page page{.heading = fmt::format("A is {}, and B is {}", first, second),
            .subheading = prediction.rule};
  page.table.columns = {{"model"}};
  for (const std::string side : {"A", "B"}) {
    page.table.columns.insert(page.table.columns.end(), {{side, is_catalogue ? "quant" : "on"},
                                                         {"decode", "tok/s", true},
                                                         {"first", "token", true}});
  }
  for (const auto& [key, row] : ordered) {
    if (is_catalogue && row.rank == SIZE_MAX) continue;
    std::vector<std::string>& cells = page.table.rows.emplace_back(1, row.name);
    for (const RankedModel* side : row.sides) {
      for (std::string& cell : versus_cells(side, prediction)) cells.push_back(std::move(cell));
    }
  }
  page.notes = {
      conditions_line(prediction) + ".",
      "The first token is in seconds, after a prompt that fills the context.",
      is_catalogue
          ? "A + marks a model that is partly on the CPU, and a dash one that does not fit."
          : "A dash marks a model that does not fit."};
  return page;
}

}  // namespace dyno
