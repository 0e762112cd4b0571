#include "commands/sweep/cells.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "commands/sweep/settings.h"

namespace dyno::sweep {
namespace {

constexpr double kMostCells = 100'000;
constexpr size_t kLongestLogNameBytes = 230;  // With room for the endings that a log is given.

constexpr double kCellStartSeconds = 300;
constexpr double kSlowestLoadingBytesPerSecond = 50e6;
constexpr double kSlowestCellOperationsPerSecond = 10e9;
constexpr double kSlowestCellBytesPerSecond = 0.5e9;
// Large models run on large machines: those two rates grow by as much again for each of these.
constexpr double kModelBytesPerStep = 4e9;

std::vector<int> counts_in(const std::string& list) {
  std::vector<int> counts;
  for (const std::string_view text : split(list, ',')) {
    if (const int64_t count = parse_integer(text).value_or(0); count > 0) {
      counts.push_back(static_cast<int>(count));
    }
  }
  return counts;
}

// Each source overrides those before it.
Settings settings_for(const Plan& plan, const Context& context, const Environment& environment) {
  Settings all{{"prompt", {"512"}}, {"generate", {"128"}}, {"depth", {"0"}}};
  const auto own = environment.by_context.find(context.name);
  for (const Settings& source : {plan.settings, context.settings, environment.settings,
                                 own == environment.by_context.end() ? Settings{} : own->second}) {
    for (const auto& [key, values] : source) all[key] = values;
  }
  for (const SettingRule& rule : kSettingRules) {
    if (rule.lists_tests) all[std::string(rule.key)] = {join(all[std::string(rule.key)], ",")};
  }
  return all;
}

// Of one context, and as yet without a model. `depths` are those of the contexts before it.
std::vector<Cell> combinations(const Plan& plan, const Context& context,
                               const Environment& environment, std::set<std::string>& depths) {
  const Settings settings = settings_for(plan, context, environment);
  std::vector<Cell> cells{
      {nullptr,
       &environment,
       {},
       {.model = "", .environment = environment.name, .uses_rpc = environment.uses_workers}}};
  // A depth tells contexts apart in a log's name, unless an earlier context has it too.
  const size_t depths_if_all_new = depths.size() + settings.at("depth").size();
  depths.insert(settings.at("depth").begin(), settings.at("depth").end());
  if (depths.size() < depths_if_all_new) cells[0].name.parts.push_back("context-" + context.name);
  for (const auto& [key, values] : settings) {
    for (const Cell& partial : std::exchange(cells, {})) {
      for (std::string value : values) {
        Cell& cell = cells.emplace_back(partial);
        cell.settings[key] = value;
        std::replace(value.begin(), value.end(), '/', '+');
        if (values.size() > 1 && key != "depth") {
          cell.name.parts.push_back(fmt::format("{}-{}", key, value));
        }
      }
    }
  }
  for (Cell& cell : cells) cell.name.depth = cell.count("depth", 0);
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
      if (total > kMostCells) {
        throw UsageError(
            "the plan is beyond the limit of 100,000 cells. Sweep fewer values, or split it.");
      }
    }
  }
}

}  // namespace

int Cell::count(const std::string& key, int fallback) const {
  const auto found = settings.find(key);
  return found == settings.end()
             ? fallback
             : static_cast<int>(parse_integer(found->second).value_or(fallback));
}

Words Cell::tests() const {
  Words names;
  for (const int tokens : counts_in(settings.at("prompt"))) {
    names.push_back(fmt::format("pp{}", tokens));
  }
  for (const int tokens : counts_in(settings.at("generate"))) {
    names.push_back(fmt::format("tg{}", tokens));
  }
  return names;
}

const Result* Cell::row_for(const std::string& test, const std::vector<Result>& rows) const {
  const auto row = std::find_if(rows.begin(), rows.end(), [&](const Result& candidate) {
    return candidate.test.name() == test && candidate.depth == name.depth;
  });
  return row == rows.end() ? nullptr : &*row;
}

double Cell::slowest_seconds() const {
  const auto bytes = static_cast<double>(model->bytes);
  const double step = 1 + bytes / kModelBytesPerStep;
  const auto seconds_of = [&](const Work& work) {
    return std::max(
               (work.float_operations + work.integer_operations) / kSlowestCellOperationsPerSecond,
               work.bytes / kSlowestCellBytesPerSecond) /
           step;
  };
  const int depth = count("depth", 0);
  const int repetitions = count("repetitions", 5);
  // Older builds fill the cache again for each repetition.
  const double filling = depth == 0 ? 0 : repetitions * seconds_of(model->cost.forward(depth, 0));
  double seconds = bytes / kSlowestLoadingBytesPerSecond;
  for (const int tokens : counts_in(settings.at("prompt"))) {
    seconds += filling + (repetitions + 1) * seconds_of(model->cost.forward(tokens, depth));
  }
  for (const int tokens : counts_in(settings.at("generate"))) {
    seconds += filling + repetitions * seconds_of(model->cost.decode_step(tokens, depth)) * tokens;
  }
  return seconds;
}

double Cell::deadline_seconds() const {
  return settings.contains("deadline_secs") ? count("deadline_secs", 0)
                                            : std::ceil(kCellStartSeconds + slowest_seconds());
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
