#include <fmt/format.h>

#include <map>
#include <set>

#include "base/text.h"
#include "commands/common/run_pages.h"

namespace dyno {
namespace {

std::string work_of(const Result& energy, bool names_threads) {
  std::vector<std::string> parts{energy.settings.text(setting_key::kDuring)};
  if (energy.depth > 0) parts[0] += fmt::format(" at depth {}", energy.depth);
  if (energy.settings.has(setting_key::kParallel)) {
    parts.push_back(energy.settings.text(setting_key::kParallel) + " at once");
  }
  if (names_threads) {
    parts.push_back(counted(energy.settings.text(setting_key::kThreads), "thread"));
  }
  if (const std::string load = load_text(energy); !load.empty()) parts.push_back(load);
  return join(parts, ", ");
}

std::string above_idle_cell(const Result& result) {
  const std::optional<double> above = result.metrics.get(metric_key::kAboveIdle);
  return above ? marked_number(*above, result) : "-";
}

}  // namespace

Page energy_page(const Run& run) {
  std::set<std::string> thread_counts;
  std::map<std::string, std::set<std::string>> labels_by_domains;
  for (const Result& result : run.results) {
    if (result.test != FixedTest::kEnergy) continue;
    thread_counts.insert(result.settings.text(setting_key::kThreads));
    labels_by_domains[result.metrics.text(metric_key::kDomains)].insert(result.label);
  }
  thread_counts.erase("");
  Page page;
  page.table.columns = {{"backend"},
                        {"energy of"},
                        {"power", "W", true},
                        {"above", "idle W", true},
                        {"energy", "J/token", true},
                        {"above idle", "J/token", true}};
  page.table.key_columns = 2;
  // Each `energy` result is followed by its `power`.
  for (size_t index = 0; index + 1 < run.results.size(); ++index) {
    const Result& energy = run.results[index];
    const Result& power = run.results[index + 1];
    if (energy.test != FixedTest::kEnergy) continue;
    page.table.rows.push_back(
        {energy.label,
         work_of(energy, thread_counts.size() > 1 && energy.settings.has(setting_key::kThreads)),
         value_cell(&power), above_idle_cell(power), value_cell(&energy), above_idle_cell(energy)});
  }
  for (const auto& [domains, labels] : labels_by_domains) {
    const std::string whose =
        labels_by_domains.size() > 1 ? " for " + join({labels.begin(), labels.end()}, ", ") : "";
    page.notes.push_back(fmt::format("Read{} from {}; nothing else is counted.", whose, domains));
  }
  return page;
}

}  // namespace dyno
