#include "commands/sweep/old_logs.h"

#include <algorithm>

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
      std::begin(kSettingRules), std::end(kSettingRules), [&](const SettingRule& rule) {
        const auto wanted = cell.settings.find(std::string(rule.key));
        std::string shown = property_text(row.settings, std::string(rule.column));
        if (shown.empty()) shown = rule.unshown;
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
  for (const std::string& test : cell.tests()) {
    const Result* row = cell.row_for(test, rows);
    if (row == nullptr || !agrees_with(cell, *row)) return {};
    Result& result = results.emplace_back(*row);
    result.settings.erase("variant");
    cell.name.apply(result);
    result.source = log.string();
  }
  return results;
}

}  // namespace

std::vector<Result> adopted_results(const Cell& cell, const Path& folder) {
  std::vector<Result> results = results_for(cell, folder / cell.name.text());
  if (!results.empty() || cell.count("flash_attention", 0) == 0) return results;
  // On one host, the old script put flash attention in the name.
  LogName with_flash = cell.name;
  with_flash.environment += "__fa1";
  return results_for(cell, folder / with_flash.text());
}

}  // namespace dyno::sweep
