#include "commands/sweep/old_logs.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/units.h"
#include "commands/sweep/settings.h"
#include "formats/import_formats.h"

namespace dyno::sweep {
namespace {

constexpr int64_t kLargestOldLogBytes = 64 * kMebibyte;

bool agrees_with(const Cell& cell, const Result& row) {
  if (cell.name.uses_rpc && row.has_warning(WarningCode::kRpcUnused)) return false;
  return std::all_of(
      plan_settings().begin(), plan_settings().end(), [&](const EngineSetting& setting) {
        const auto wanted = cell.settings.find(setting.key);
        std::string shown = property_text(row.settings, setting.column);
        if (shown.empty()) shown = setting.hidden_value;
        return wanted == cell.settings.end() || shown.empty() || shown == wanted->second;
      });
}

std::vector<Result> results_for(const Cell& cell, const Path& log) {
  const std::optional<std::string> bytes = read_file(log, kLargestOldLogBytes);
  if (!bytes) return {};
  std::vector<Result> rows;
  try {
    rows = results_in_log(*bytes, log.filename().string());
  } catch (const Error&) {
    return {};  // A log that cannot be read does not count as done, so its cell runs.
  }
  if (std::any_of(rows.begin(), rows.end(), std::mem_fn(&Result::is_failure))) return {};
  std::vector<Result> results;
  for (const SpeedTest& test : cell.tests()) {
    const Result* row = find_row(test, rows);
    if (row == nullptr || !agrees_with(cell, *row)) return {};
    Result& result = results.emplace_back(*row);
    result.settings.remove(setting_key::kVariant);
    cell.name.apply(result);
    result.source = log.string();
  }
  return results;
}

}  // namespace

std::vector<Result> adopted_results(const Cell& cell, const Path& folder) {
  std::vector<Result> results = results_for(cell, folder / cell.name.text());
  if (!results.empty() || cell.count(setting_name::kFlashAttention) != 1) return results;
  // A log's name may show flash attention as "fa1", even where the plan does not sweep it.
  LogName with_flash = cell.name;
  with_flash.environment += "__fa1";
  return results_for(cell, folder / with_flash.text());
}

}  // namespace dyno::sweep
