#include "commands/sweep/cells.h"

#include <algorithm>
#include <set>
#include <utility>

#include "backends/backend.h"
#include "base/error.h"
#include "base/text.h"
#include "commands/sweep/settings.h"

namespace dyno::sweep {
namespace {

constexpr double kMaxCells = 100'000;
// This leaves room in a file name for endings such as ".earlier-1".
constexpr size_t kLongestLogNameBytes = 230;

// A size of 0 leaves the test out.
std::vector<int> sizes_in(const std::string& list) {
  std::vector<int> counts;
  for (const std::string_view text : split(list, ',')) {
    if (const int64_t count = parse_integer(text).value_or(0); count > 0) {
      counts.push_back(static_cast<int>(count));
    }
  }
  return counts;
}

// Merges the four places for a setting. Each overrides those before it.
Settings settings_for(const Plan& plan, const Context& context, const Environment& environment) {
  Settings all{{setting_name::kPrompt, {"512"}},
               {setting_name::kGenerate, {"128"}},
               {setting_name::kDepth, {"0"}}};
  const auto own = environment.by_context.find(context.name);
  for (const Settings& source : {plan.settings, context.settings, environment.settings,
                                 own == environment.by_context.end() ? Settings{} : own->second}) {
    for (const auto& [key, values] : source) all[key] = values;
  }
  for (const EngineSetting& setting : plan_settings()) {
    if (setting.use != EngineSetting::Use::kTestSizes) continue;
    all[setting.key] = {join(all[setting.key], ",")};
  }
  return all;
}

// Lists the cells of one context, as yet without a model. `depths` holds the depths of the contexts
// before it.
std::vector<Cell> combinations(const Plan& plan, const Context& context,
                               const Environment& environment, std::set<std::string>& depths) {
  const Settings settings = settings_for(plan, context, environment);
  std::vector<Cell> cells{
      {nullptr,
       &environment,
       {},
       {.model = "", .environment = environment.name, .uses_rpc = environment.uses_workers}}};
  // A depth tells contexts apart in a log's name, unless an earlier context has it too.
  const Words& own_depths = settings.at(setting_name::kDepth);
  const size_t depths_if_all_new = depths.size() + own_depths.size();
  depths.insert(own_depths.begin(), own_depths.end());
  if (depths.size() < depths_if_all_new) cells[0].name.parts.push_back("context-" + context.name);
  for (const auto& [key, values] : settings) {
    for (const Cell& partial : std::exchange(cells, {})) {
      for (std::string value : values) {
        Cell& cell = cells.emplace_back(partial);
        cell.settings[key] = value;
        std::replace(value.begin(), value.end(), '/', '+');
        if (values.size() > 1 && key != setting_name::kDepth) {
          cell.name.parts.push_back(fmt::format("{}-{}", key, value));
        }
      }
    }
  }
  for (Cell& cell : cells) cell.name.depth = cell.count(setting_name::kDepth).value_or(0);
  if (cells[0].tests().empty()) {
    throw UsageError("the context '{}' has nothing to measure: both prompt and generate are 0.",
                     context.name);
  }
  return cells;
}

void require_few_enough(const Plan& plan, size_t models) {
  double total = 0;
  for (const Environment& environment : plan.environments) {
    for (const Context& context : plan.contexts) {
      auto count = static_cast<double>(models);
      for (const auto& entry : settings_for(plan, context, environment)) {
        count *= static_cast<double>(entry.second.size());
      }
      total += count;
      if (total > kMaxCells) {
        throw UsageError(
            "the plan is beyond the limit of 100,000 cells. Sweep fewer values, or split it.");
      }
    }
  }
}

}  // namespace

std::optional<int> Cell::count(const std::string& key) const {
  const auto found = settings.find(key);
  if (found == settings.end()) return std::nullopt;
  return static_cast<int>(parse_integer(found->second).value_or(0));
}

std::vector<int> Cell::prompt_sizes() const {
  return sizes_in(settings.at(setting_name::kPrompt));
}

std::vector<int> Cell::generation_sizes() const {
  return sizes_in(settings.at(setting_name::kGenerate));
}

std::vector<SpeedTest> Cell::tests() const {
  return Workload{.prompt_sizes = prompt_sizes(),
                  .generation_sizes = generation_sizes(),
                  .depths = {static_cast<int>(name.depth)}}
      .tests();
}

const Result* find_row(const SpeedTest& test, const std::vector<Result>& rows) {
  const auto row = std::find_if(rows.begin(), rows.end(), [&](const Result& candidate) {
    return candidate.test == test && candidate.depth == test.depth;
  });
  return row == rows.end() ? nullptr : &*row;
}

std::vector<Cell> list_cells(const Plan& plan, const std::vector<Model>& models) {
  require_few_enough(plan, models.size());
  std::vector<Cell> cells;
  for (const Environment& environment : plan.environments) {
    std::vector<Cell> patterns;
    std::set<std::string> depths;
    for (const Context& context : plan.contexts) {
      for (Cell& cell : combinations(plan, context, environment, depths)) {
        patterns.push_back(std::move(cell));
      }
    }
    for (const Model& model : models) {
      for (const Cell& pattern : patterns) {
        Cell& cell = cells.emplace_back(pattern);
        cell.model = &model;
        cell.name.model = model.log_name;
        if (cell.name.text().size() > kLongestLogNameBytes) {
          throw UsageError(
              "a log's name would be too long: {}. Shorten its names, or sweep fewer settings.",
              cell.name.text());
        }
      }
    }
  }
  return cells;
}

}  // namespace dyno::sweep
