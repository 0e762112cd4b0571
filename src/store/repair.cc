#include "store/repair.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/os/interrupt.h"
#include "base/progress.h"
#include "store/schema.h"

namespace dyno {
namespace {

namespace fs = std::filesystem;

constexpr double kFolderWaitSeconds = 120;
// Past so many unreadable numbers in a row, a table is taken to have ended.
constexpr int kLongestGapRows = 10'000;

FileDescriptor lock_folder_of(const Path& path, int kind) {
  FileDescriptor folder(open(path.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  for (const Deadline deadline(kFolderWaitSeconds);
       flock(folder.number(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK; pause_for(0.02)) {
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

// One row at a time, so that a lost page costs only its own rows.
void copy_readable_rows(Database& damaged, const std::string& table, Database& mended) {
  const std::string select =
      fmt::format("SELECT rowid, * FROM {} WHERE rowid > CAST(? AS INTEGER) LIMIT 1", table);
  const size_t columns = mended.query(fmt::format("PRAGMA table_info({})", table)).size();
  std::string insert = fmt::format("INSERT OR IGNORE INTO {} VALUES (?", table);
  for (size_t column = 1; column < columns; ++column) insert += ", ?";
  insert += ")";
  int64_t last = 0;
  for (int gap = 0; gap < kLongestGapRows;) {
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
    // A number that goes back, or far beyond any history, is itself damage.
    const bool is_believable = number > last && number < INT32_MAX;
    gap = is_believable ? 0 : gap + 1;
    last = is_believable ? number : last + 1;
    if (is_believable) mended.query(insert, {rows[0].begin() + 1, rows[0].end()});
  }
}

// Returns how many runs were read.
std::string salvage(const Path& source, const Path& target) {
  Database damaged(source);
  Database mended(target);
  migrate(mended, StoreAccess::kWrite);
  try {
    damaged.query("PRAGMA writable_schema = ON");  // Or it reads nothing of a file that is cut off.
    damaged.query("PRAGMA cell_size_check = ON");
    stored_version(damaged);  // A newer one is for a newer llm-dyno to mend.
  } catch (const DatabaseDamaged&) {
    return "0";
  }
  mended.transaction([&] {
    for (const char* table : {"runs", "results", "imports"}) {
      copy_readable_rows(damaged, table, mended);
    }
    // What was lost must be possible to import again.
    mended.query("DELETE FROM results WHERE run_id NOT IN (SELECT id FROM runs)");
    mended.query(
        "DELETE FROM imports WHERE result_id NOT IN (SELECT run_id || '-' || (position + 1) FROM "
        "results)");
  });
  return mended.query("SELECT count(*) FROM runs").at(0).at(0);
}

}  // namespace

FileDescriptor hold_in_place(const Path& path) {
  return lock_folder_of(path, LOCK_SH);
}

void set_aside_if_damaged(const Path& path) {
  const FileDescriptor alone = lock_folder_of(path, LOCK_EX);
  if (is_sound(path)) return;
  const Path mended = path.string() + ".new";
  Path aside;
  std::error_code ignored;
  for (int number = 1; aside.empty() || fs::exists(aside, ignored); ++number) {
    aside = fmt::format("{}.damaged-{}", path.string(), number);
  }
  const auto discard_mended = [&] {
    fs::remove(mended.string() + "-journal", ignored);
    fs::remove(mended, ignored);
  };
  try {
    discard_mended();
    const std::string runs = salvage(path, mended);
    // It has its second name before it loses the first, so a kill leaves one or the other in place.
    std::error_code no_links;
    fs::create_hard_link(path, aside, no_links);
    if (no_links) fs::copy_file(path, aside);
    fs::rename(path.string() + "-journal", aside.string() + "-journal", ignored);
    fs::rename(mended, path);
    print_warning(fmt::format(
        "the results database was damaged, and is set aside as {}. Runs that could be read from it "
        "into the new one: {}.",
        aside.string(), runs));
  } catch (const std::runtime_error& failure) {
    discard_mended();
    throw Error("{} is damaged, and is left as it is, since it could not be set aside: {}",
                path.string(), failure.what());
  }
}

}  // namespace dyno
