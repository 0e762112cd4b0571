#include "store/repair.h"

#include "base/clock.h"
#include "base/os/interrupt.h"
#include "base/reporter.h"
#include "store/schema.h"

namespace dyno {
namespace {

namespace fs = std::filesystem;

constexpr double kFolderWaitSeconds = 120;
// After this many unreadable row ids in a row, the table is taken to have ended.
constexpr int kMaxGapRows = 10'000;

FileLock lock_folder_of(const Path& path, LockKind kind) {
  FileLock folder = FileLock::on_existing(path.parent_path());
  for (const Deadline deadline(kFolderWaitSeconds);
       folder.try_lock(kind) == LockAttempt::kHeldElsewhere; pause_for(0.02)) {
    if (deadline.has_passed()) {
      throw Error("{} is damaged, and another llm-dyno is holding it. Let that one finish.",
                  path.string());
    }
  }
  return folder;
}

bool is_sound(const Path& path) {
  try {
    return Database(path).query("PRAGMA integrity_check(1)").at(0).at(0) == "ok";
  } catch (const DatabaseDamaged&) {
    return false;
  }
}

// Rows are copied one at a time, so that a lost page costs only the rows that were on it.
void copy_readable_rows(Database& damaged, const std::string& table, Database& repaired) {
  const std::string select =
      fmt::format("SELECT rowid, * FROM {} WHERE rowid > CAST(? AS INTEGER) LIMIT 1", table);
  const size_t columns = repaired.query(fmt::format("PRAGMA table_info({})", table)).size();
  std::string insert = fmt::format("INSERT OR IGNORE INTO {} VALUES (?", table);
  for (size_t column = 1; column < columns; ++column) insert += ", ?";
  insert += ")";
  int64_t last = 0;
  for (int gap = 0; gap < kMaxGapRows;) {
    std::vector<Database::Row> rows;
    try {
      rows = damaged.query(select, {std::to_string(last)});
    } catch (const Error&) {
      ++gap;
      ++last;
      continue;
    }
    if (rows.empty() || rows[0].size() != columns + 1) return;
    const int64_t number = std::stoll(rows[0][0]);
    // A row id that decreases, or that is implausibly large, is itself a sign of damage.
    const bool is_believable = number > last && number < INT32_MAX;
    gap = is_believable ? 0 : gap + 1;
    last = is_believable ? number : last + 1;
    if (is_believable) repaired.query(insert, {rows[0].begin() + 1, rows[0].end()});
  }
}

// Returns how many runs were read.
std::string salvage(const Path& source, const Path& target) {
  Database damaged(source);
  Database repaired(target);
  migrate(repaired, StoreAccess::kWrite);
  try {
    // Without this pragma, SQLite reads nothing from a file that is cut off.
    damaged.query("PRAGMA writable_schema = ON");
    damaged.query("PRAGMA cell_size_check = ON");
    stored_version(damaged);  // This throws for a newer format, which we must not repair.
  } catch (const DatabaseDamaged&) {
    return "0";
  }
  repaired.transaction([&] {
    for (const char* table : {"runs", "results", "imports"}) {
      copy_readable_rows(damaged, table, repaired);
    }
    // The fingerprints of lost results go too, so that their files can be imported again.
    repaired.query("DELETE FROM results WHERE run_id NOT IN (SELECT id FROM runs)");
    repaired.query(
        "DELETE FROM imports WHERE result_id NOT IN (SELECT run_id || '-' || (position + 1) FROM "
        "results)");
  });
  return repaired.query("SELECT count(*) FROM runs").at(0).at(0);
}

}  // namespace

FileLock hold_in_place(const Path& path) {
  return lock_folder_of(path, LockKind::kShared);
}

void set_aside_if_damaged(const Path& path, Reporter& reporter) {
  const FileLock exclusive = lock_folder_of(path, LockKind::kExclusive);
  if (is_sound(path)) return;
  const Path repaired = path.string() + ".new";
  Path aside;
  std::error_code ignored;
  for (int number = 1; aside.empty() || fs::exists(aside, ignored); ++number) {
    aside = fmt::format("{}.damaged-{}", path.string(), number);
  }
  const auto discard_repaired = [&] {
    fs::remove(repaired.string() + "-journal", ignored);
    fs::remove(repaired, ignored);
  };
  try {
    discard_repaired();
    const std::string runs = salvage(path, repaired);
    // The damaged file gets its new name before it is replaced, so a kill never leaves `path`
    // empty.
    std::error_code no_links;
    fs::create_hard_link(path, aside, no_links);
    if (no_links) fs::copy_file(path, aside);
    fs::rename(path.string() + "-journal", aside.string() + "-journal", ignored);
    fs::rename(repaired, path);
    reporter.warning(fmt::format(
        "the results database was damaged, and is set aside as {}. Runs that could be read from it "
        "into the new one: {}.",
        aside.string(), runs));
  } catch (const std::runtime_error& failure) {
    discard_repaired();
    throw Error("{} is damaged, and is left as it is, since it could not be set aside: {}",
                path.string(), failure.what());
  }
}

}  // namespace dyno
