#include "store/result_store.h"

#include <nlohmann/json.hpp>

#include "base/os/environment.h"
#include "base/reporter.h"
#include "base/text.h"
#include "results/result_json.h"
#include "results/run_rows.h"
#include "store/old_runs.h"
#include "store/repair.h"

namespace dyno {
namespace {

constexpr std::string_view kIsSpeed = "(kind = 'bench' AND test GLOB '[pt][pg][0-9]*')";
constexpr std::string_view kIsNotImported = R"(NOT instr(results.document, '"basis":"imported"'))";

void write_run(const Run& run, Database& database) {
  database.query(
      "INSERT INTO runs (id, document) VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET document = "
      "?2",
      {run.id, to_text(run_with_findings(run))});
  database.query("DELETE FROM results WHERE run_id = ?", {run.id});
  size_t position = 0;
  for_each_result_row(run, [&](const Result& result) {
    database.query("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                   {run.id, std::to_string(position++), result.kind.name(), result.label,
                    result.model, result.test.name(), status_name(result.status), to_text(result)});
  });
}

}  // namespace

Path ResultStore::default_path() {
  return data_folder() / "results.sqlite";
}

void ResultStore::use(StoreAccess access, const std::function<void(Database&)>& work) const {
  std::error_code ignored;  // Opening the database reports a failure to make the folder.
  if (access == StoreAccess::kWrite) create_folders(path_.parent_path(), ignored);
  const auto attempt = [&] {
    const FileLock hold = hold_in_place(path_);
    std::error_code unknown;
    const bool is_absent = !std::filesystem::exists(path_, unknown) && !unknown;
    Database database(access == StoreAccess::kRead && is_absent ? ":memory:" : path_);
    keep_private(path_);
    migrate(database, access);
    work(database);
  };
  try {
    attempt();
  } catch (const DatabaseDamaged&) {
    set_aside_if_damaged(path_, reporter_);
    attempt();
  }
}

std::vector<Database::Row> ResultStore::read(const std::string& statement,
                                             const Database::Values& values) const {
  std::vector<Database::Row> rows;
  use(StoreAccess::kRead, [&](Database& database) { rows = database.query(statement, values); });
  return rows;
}

template <class Record>
std::optional<Record> ResultStore::parse(const std::string& document) {
  try {
    // A record from an earlier release may hold a command with its secrets.
    auto record = parse_json(document).get<Record>();
    record.hide_secrets();
    return record;
  } catch (const Json::exception&) {
    if (!std::exchange(has_warned_, true)) {
      reporter_.warning(fmt::format("damaged records in {} are passed over. The first is: {:.100}",
                                    path_.string(), document));
    }
    return std::nullopt;
  }
}

void ResultStore::save(const Run& run) {
  use(StoreAccess::kWrite,
      [&](Database& database) { database.transaction([&] { write_run(run, database); }); });
}

size_t ResultStore::add_imported(Run& run, const std::vector<std::string>& fingerprints) {
  run.hide_secrets();
  std::vector<Result> all = std::exchange(run.results, {});
  const auto add_new = [&](Database& database) {
    run.results.clear();
    for (size_t index = 0; index < all.size(); ++index) {
      const auto known = database.query("SELECT result_id FROM imports WHERE fingerprint = ?",
                                        {fingerprints.at(index)});
      all[index].id = known.empty() ? result_id(run.id, run.results.size() + 1) : known[0][0];
      if (!known.empty()) continue;
      database.query("INSERT INTO imports VALUES (?, ?)", {fingerprints[index], all[index].id});
      run.results.push_back(all[index]);
    }
    if (!run.results.empty()) write_run(run, database);
  };
  use(StoreAccess::kWrite,
      [&](Database& database) { database.transaction([&] { add_new(database); }); });
  return std::exchange(run.results, std::move(all)).size();
}

std::vector<RunSummary> ResultStore::list(int64_t limit) {
  std::vector<RunSummary> summaries;
  use(StoreAccess::kRead, [&](Database& database) {
    summaries.clear();
    for (const Database::Row& row : database.query(
             "SELECT document FROM runs ORDER BY number DESC LIMIT ?", {std::to_string(limit)})) {
      std::optional<Run> run = parse<Run>(row[0]);
      if (!run) continue;
      RunSummary& summary = summaries.emplace_back();
      summary.run = std::move(*run);
      for (const Database::Row& group : database.query(
               "SELECT label, model, count(*), sum(status IN ('error', 'timeout')) FROM results"
               " WHERE run_id = ? GROUP BY label ORDER BY min(position)",
               {summary.run.id})) {
        summary.labels.push_back(group[0]);
        summary.model = group[1];
        summary.results += parse_integer(group[2]).value_or(0);
        summary.failures += parse_integer(group[3]).value_or(0);
      }
    }
  });
  return summaries;
}

std::vector<Run> ResultStore::latest_runs_with(const std::string& condition, int64_t limit) {
  std::vector<Run> runs;
  use(StoreAccess::kRead, [&](Database& database) {
    runs.clear();
    for (const Database::Row& row : database.query(
             "SELECT run_id, results.document FROM runs CROSS JOIN results ON run_id = runs.id"
             " WHERE " +
                 condition + " ORDER BY number DESC LIMIT ?",
             {std::to_string(limit)})) {
      if (runs.empty() || runs.back().id != row[0]) {
        const auto stored = database.query("SELECT document FROM runs WHERE id = ?", {row[0]});
        runs.push_back(parse<Run>(stored.empty() ? "" : stored[0][0]).value_or(Run{.id = row[0]}));
      }
      if (auto result = parse<Result>(row[1])) runs.back().results.push_back(std::move(*result));
    }
  });
  return runs;
}

std::vector<Result> ResultStore::latest_speeds(int64_t limit,
                                               const std::function<bool(const Run&)>& wanted) {
  // Failed rows are read too, since they show which backends an old run had.
  std::vector<Run> runs = latest_runs_with(
      fmt::format("({} OR (kind = 'bench' AND test = 'memory')) AND {}", kIsSpeed, kIsNotImported),
      limit);
  std::vector<Result> results;
  int64_t rows = 0;
  for (Run& run : runs) {
    rows += std::ssize(run.results);
    if (!wanted(run)) continue;
    // The limit may have cut a server's rows from the last run, which would then seem checked.
    if (rows < limit) record_whole_run_load_check(run);
    std::copy_if(run.results.begin(), run.results.end(), std::back_inserter(results),
                 [](const Result& result) {
                   return result.status == Status::kOk && result.metrics.has(metric_key::kRanOn);
                 });
  }
  return results;
}

std::vector<Run> ResultStore::measured_runs(int64_t limit) {
  std::vector<Run> runs =
      latest_runs_with(fmt::format(R"(status = 'ok' AND (kind = 'kernel' OR {}) AND )"
                                   R"(instr(results.document, '"basis":"measured"'))",
                                   kIsSpeed),
                       limit);
  std::reverse(runs.begin(), runs.end());
  return runs;
}

Database::Row ResultStore::find(const std::string& reference) const {
  const std::string wanted = to_lower(trim(reference));
  const std::vector<Database::Row> rows =
      wanted == "last"
          ? read("SELECT id, document FROM runs ORDER BY number DESC LIMIT 1", {})
          : read("SELECT id, document FROM runs WHERE substr(id, 1, length(?1)) = ?1 LIMIT 2",
                 {wanted});
  if (rows.empty() || wanted.empty()) {
    throw Error("there is no run '{}'. 'llm-dyno runs' lists them.", reference);
  }
  if (rows.size() > 1) {
    throw Error(
        "more than one run starts with '{}'. Give more of the id; 'llm-dyno runs' lists them.",
        reference);
  }
  return rows[0];
}

std::set<std::string> ResultStore::forget(const std::vector<std::string>& references) {
  std::set<std::string> ids;
  for (const std::string& reference : references) ids.insert(find(reference)[0]);
  use(StoreAccess::kWrite, [&](Database& database) {
    database.query("PRAGMA secure_delete = ON");
    database.transaction([&] {
      for (const std::string& id : ids) {
        // Without their fingerprints, the run's files can be imported again.
        database.query("DELETE FROM imports WHERE substr(result_id, 1, length(?1)) = ?1",
                       {id + "-"});
        database.query("DELETE FROM results WHERE run_id = ?", {id});
        database.query("DELETE FROM runs WHERE id = ?", {id});
      }
    });
  });
  return ids;
}

Run ResultStore::load(const std::string& reference) {
  std::optional<Run> run = parse<Run>(find(reference)[1]);
  if (!run) throw Error("the run '{}' is damaged. 'llm-dyno runs' lists the others.", reference);
  std::vector<Result> rows;
  for (const Database::Row& row :
       read("SELECT document FROM results WHERE run_id = ? ORDER BY position", {run->id})) {
    if (auto result = parse<Result>(row[0])) rows.push_back(std::move(*result));
  }
  set_result_rows(*run, std::move(rows));
  return std::move(*run);
}

}  // namespace dyno
