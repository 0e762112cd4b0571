#include "store/result_store.h"

#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "measure/result_json.h"

namespace dyno {
namespace {

// PRAGMA user_version counts how many of these a database has had. Add to the end; never edit one.
// A document is the whole record in the result format; the columns beside it are for finding it.
constexpr const char* kMigrations[] = {
    "CREATE TABLE runs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, document TEXT NOT "
    "NULL)",
    "CREATE TABLE results (run_id TEXT NOT NULL REFERENCES runs (id), position INTEGER NOT NULL,"
    " kind TEXT NOT NULL, label TEXT NOT NULL, model TEXT NOT NULL, test TEXT NOT NULL,"
    " status TEXT NOT NULL, document TEXT NOT NULL, PRIMARY KEY (run_id, position))",
    "CREATE TABLE imports (fingerprint TEXT PRIMARY KEY, result_id TEXT NOT NULL)",
};

const Path& with_folder(const Path& path) {
  std::error_code ignored;  // Opening the database reports it.
  std::filesystem::create_directories(path.parent_path(), ignored);
  return path;
}

int64_t stored_version(Database& database) {
  const int64_t version =
      parse_integer(database.query("PRAGMA user_version").at(0).at(0)).value_or(0);
  if (version < 0 || version > std::ssize(kMigrations)) {
    throw Error(
        "{} was written by a newer llm-dyno. Update llm-dyno, or set LLM_DYNO_HOME to "
        "another folder.",
        database.path().string());
  }
  return version;
}

template <class Record>
Record parse_record(const std::string& document, const Database& database) {
  try {
    return parse_json(document).get<Record>();
  } catch (const Json::exception&) {
    throw Error("a record in {} is damaged: {:.200}", database.path().string(), document);
  }
}

}  // namespace

Path ResultStore::default_path() {
  return data_folder() / "results.sqlite";
}

ResultStore::ResultStore(const Path& path) : database_(with_folder(path)) {
  if (stored_version(database_) == std::ssize(kMigrations)) return;
  database_.transaction([&] {
    // Read again under the lock: another command may have just done this.
    for (int64_t step = stored_version(database_); step < std::ssize(kMigrations); ++step) {
      database_.query(kMigrations[step]);
    }
    database_.query(fmt::format("PRAGMA user_version = {}", std::size(kMigrations)));
  });
}

void ResultStore::replace(const Run& run) {
  database_.query(
      "INSERT INTO runs (id, document) VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET document = "
      "?2",
      {run.id, to_text(run_with_findings(run))});
  database_.query("DELETE FROM results WHERE run_id = ?", {run.id});
  for (size_t position = 0; position < run.results.size(); ++position) {
    const Result& result = run.results[position];
    database_.query("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    {run.id, std::to_string(position), result.kind, result.label, result.model,
                     result.test, status_name(result.status), to_text(result)});
  }
}

void ResultStore::save(const Run& run) {
  database_.transaction([&] { replace(run); });
}

size_t ResultStore::add_imported(Run& run, const std::vector<std::string>& fingerprints) {
  std::vector<Result> all = std::exchange(run.results, {});
  database_.transaction([&] {
    for (size_t index = 0; index < all.size(); ++index) {
      const auto known = database_.query("SELECT result_id FROM imports WHERE fingerprint = ?",
                                         {fingerprints.at(index)});
      all[index].id =
          known.empty() ? fmt::format("{}-{}", run.id, run.results.size() + 1) : known[0][0];
      if (!known.empty()) continue;
      database_.query("INSERT INTO imports VALUES (?, ?)", {fingerprints[index], all[index].id});
      run.results.push_back(all[index]);
    }
    if (!run.results.empty()) replace(run);
  });
  return std::exchange(run.results, std::move(all)).size();
}

std::vector<RunSummary> ResultStore::list(int64_t most) {
  std::vector<RunSummary> summaries;
  for (const Database::Row& row : database_.query(
           "SELECT document FROM runs ORDER BY number DESC LIMIT ?", {std::to_string(most)})) {
    RunSummary& summary = summaries.emplace_back();
    summary.run = parse_record<Run>(row[0], database_);
    for (const Database::Row& group : database_.query(
             "SELECT label, model, count(*), sum(status IN ('error', 'timeout')) FROM results"
             " WHERE run_id = ? GROUP BY label ORDER BY min(position)",
             {summary.run.id})) {
      summary.labels.push_back(group[0]);
      summary.model = group[1];
      summary.results += parse_integer(group[2]).value_or(0);
      summary.failures += parse_integer(group[3]).value_or(0);
    }
  }
  return summaries;
}

std::vector<Result> ResultStore::latest_speeds(int64_t most,
                                               const std::function<bool(const Run&)>& wanted) {
  std::vector<Result> results;
  std::map<std::string, bool> is_wanted;
  for (const Database::Row& row : database_.query(
           "SELECT run_id, results.document FROM runs CROSS JOIN results ON run_id = runs.id"
           " WHERE kind = 'bench' AND status = 'ok' AND test GLOB '[pt][pg][0-9]*'"
           " AND instr(results.document, '\"ran_on\"') ORDER BY number DESC LIMIT ?",
           {std::to_string(most)})) {
    const auto [entry, is_new] = is_wanted.try_emplace(row[0]);
    if (is_new) {
      const auto run = database_.query("SELECT document FROM runs WHERE id = ?", {row[0]});
      entry->second = wanted(parse_record<Run>(run.at(0).at(0), database_));
    }
    if (entry->second) results.push_back(parse_record<Result>(row[1], database_));
  }
  return results;
}

std::vector<Run> ResultStore::measured_runs(int64_t most) {
  std::vector<Run> runs;
  for (const Database::Row& row : database_.query(
           "SELECT run_id, results.document FROM runs CROSS JOIN results ON run_id = runs.id"
           " WHERE status = 'ok' AND (kind = 'kernel' OR (kind = 'bench' AND test GLOB "
           "'[pt][pg][0-9]*'))"
           " AND instr(results.document, '\"basis\":\"measured\"') ORDER BY number DESC LIMIT ?",
           {std::to_string(most)})) {
    if (runs.empty() || runs.back().id != row[0]) {
      const auto run = database_.query("SELECT document FROM runs WHERE id = ?", {row[0]});
      runs.push_back(parse_record<Run>(run.at(0).at(0), database_));
    }
    runs.back().results.push_back(parse_record<Result>(row[1], database_));
  }
  std::reverse(runs.begin(), runs.end());
  return runs;
}

Run ResultStore::load(const std::string& reference) {
  const std::string wanted = to_lower(trim(reference));
  const std::vector<Database::Row> rows =
      wanted == "last"
          ? database_.query("SELECT document FROM runs ORDER BY number DESC LIMIT 1")
          : database_.query(
                "SELECT document FROM runs WHERE substr(id, 1, length(?1)) = ?1 LIMIT 2", {wanted});
  if (rows.empty()) throw Error("there is no run '{}'. 'llm-dyno runs' lists them.", reference);
  if (rows.size() > 1) {
    throw Error(
        "more than one run starts with '{}'. Give more of the id; 'llm-dyno runs' lists them.",
        reference);
  }
  auto run = parse_record<Run>(rows[0][0], database_);
  for (const Database::Row& row : database_.query(
           "SELECT document FROM results WHERE run_id = ? ORDER BY position", {run.id})) {
    run.results.push_back(parse_record<Result>(row[0], database_));
  }
  return run;
}

}  // namespace dyno
