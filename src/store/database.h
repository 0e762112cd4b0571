#pragma once

#include <functional>

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/files.h"

struct sqlite3;

namespace dyno {

// The file is no database, or not a whole one.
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

  // From now on, works on a copy in memory.
  void leave_file();

  // Runs one statement. Columns convert values to and from text by their declared type.
  std::vector<Row> query(const std::string& statement, const Values& values = {});

  // All of `body` or none of it.
  void transaction(const std::function<void()>& body);

 private:
  [[noreturn]] void fail() const;

  Path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace dyno
