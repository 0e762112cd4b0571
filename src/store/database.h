#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/files.h"

struct sqlite3;

namespace dyno {

// This is thrown when the file is not a database, or is corrupt or cut off.
class DatabaseDamaged : public Error {
 public:
  using Error::Error;
};

// A thin layer over SQLite in which values are always bound, never spliced into statements.
class Database {
 public:
  using Row = std::vector<std::string>;
  using Values = std::vector<std::string_view>;

  explicit Database(Path path);

  const Path& path() const { return path_; }

  // Copies the database into memory. Later statements work on the copy and leave the file alone.
  void move_to_memory();

  // Runs one statement. Columns convert values to and from text by their declared type.
  std::vector<Row> query(const std::string& statement, const Values& values = {});

  // Commits everything that `body` does, or rolls it all back if `body` throws.
  void transaction(const std::function<void()>& body);

 private:
  [[noreturn]] void fail() const;

  Path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace dyno
