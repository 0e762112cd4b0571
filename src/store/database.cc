#include "store/database.h"

#include <sqlite3.h>

namespace dyno {
namespace {

constexpr int kLockWaitMilliseconds = 30'000;

}  // namespace

Database::Database(Path path) : path_(std::move(path)), connection_(nullptr, sqlite3_close) {
  sqlite3* connection = nullptr;
  const int status = sqlite3_open(path_.c_str(), &connection);
  connection_.reset(connection);
  if (status != SQLITE_OK) fail();
  sqlite3_busy_timeout(connection, kLockWaitMilliseconds);
}

void Database::fail() const {
  const int code = sqlite3_errcode(connection_.get());
  const std::string_view cause = sqlite3_errmsg(connection_.get());
  // SQLite reports a bad schema format in the header as a plain error, so only its text shows it.
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || cause == "unsupported file format") {
    throw DatabaseDamaged(
        "the results database {} is damaged: {}. Move it aside, and a new one will be started.",
        path_.string(), cause);
  }
  throw Error(
      "cannot use the results database {}: {}. Check the folder and its disk, or set LLM_DYNO_HOME "
      "to another.",
      path_.string(), cause);
}

void Database::move_to_memory() {
  Database copy(":memory:");
  sqlite3_backup* backup =
      sqlite3_backup_init(copy.connection_.get(), "main", connection_.get(), "main");
  if (backup != nullptr) sqlite3_backup_step(backup, -1);
  copy.path_ = path_;
  if (backup == nullptr || sqlite3_backup_finish(backup) != SQLITE_OK) copy.fail();
  connection_ = std::move(copy.connection_);
}

void Database::transaction(const std::function<void()>& body) {
  query("BEGIN IMMEDIATE");
  try {
    body();
    query("COMMIT");
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

std::vector<Database::Row> Database::query(const std::string& statement, const Values& values) {
  sqlite3_stmt* raw = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), statement.c_str(), -1, &raw, nullptr) != SQLITE_OK) {
    fail();
  }
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> prepared(raw, sqlite3_finalize);
  int index = 0;
  for (const std::string_view value : values) {
    if (sqlite3_bind_text64(raw, ++index, value.empty() ? "" : value.data(), value.size(), nullptr,
                            SQLITE_UTF8) != SQLITE_OK) {
      fail();
    }
  }
  std::vector<Row> rows;
  for (int status = sqlite3_step(raw); status != SQLITE_DONE; status = sqlite3_step(raw)) {
    if (status != SQLITE_ROW) fail();
    Row& row = rows.emplace_back();
    for (int column = 0; column < sqlite3_column_count(raw); ++column) {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(raw, column));
      row.emplace_back(text == nullptr ? "" : text);
    }
  }
  return rows;
}

}  // namespace dyno
