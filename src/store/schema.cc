#include "store/schema.h"

#include "base/text.h"

namespace dyno {
namespace {

// PRAGMA user_version counts the migrations that a database has had, so add new ones at the end and
// never edit one. A `document` column holds the whole record as JSON; the others serve queries.
constexpr const char* kMigrations[] = {
    "CREATE TABLE runs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, document TEXT NOT "
    "NULL)",
    "CREATE TABLE results (run_id TEXT NOT NULL REFERENCES runs (id), position INTEGER NOT NULL,"
    " kind TEXT NOT NULL, label TEXT NOT NULL, model TEXT NOT NULL, test TEXT NOT NULL,"
    " status TEXT NOT NULL, document TEXT NOT NULL, PRIMARY KEY (run_id, position))",
    "CREATE TABLE imports (fingerprint TEXT PRIMARY KEY, result_id TEXT NOT NULL)",
};

void apply_migrations(Database& database) {
  database.transaction([&] {
    // The version is read again under the lock, because another command may have just migrated.
    for (int64_t step = stored_version(database); step < std::ssize(kMigrations); ++step) {
      database.query(kMigrations[step]);
    }
    database.query(fmt::format("PRAGMA user_version = {}", std::size(kMigrations)));
  });
}

}  // namespace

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

void migrate(Database& database, StoreAccess access) {
  if (stored_version(database) == std::ssize(kMigrations)) return;
  try {
    apply_migrations(database);
  } catch (const DatabaseDamaged&) {
    throw;
  } catch (const Error&) {
    if (access == StoreAccess::kWrite) throw;
    database.move_to_memory();
    apply_migrations(database);
  }
}

}  // namespace dyno
