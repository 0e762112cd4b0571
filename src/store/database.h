#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"

struct sqlite3;

namespace dyno {

// A thin layer over SQLite in which values are always bound, never spliced into statements.
class Database {
 public:
  using Row = std::vector<std::string>;

  explicit Database(Path path);

  const Path& path() const { return path_; }

  // Runs one statement. Columns convert values to and from text by their declared type.
  std::vector<Row> query(const std::string& statement,
                         std::initializer_list<std::string_view> values = {});

  // All of `body` or none of it.
  template <class Body>
  void transaction(Body body) {
    query("BEGIN IMMEDIATE");
    try {
      body();
      query("COMMIT");
    } catch (...) {
      roll_back();
      throw;
    }
  }

 private:
  void roll_back();
  [[noreturn]] void fail() const;

  Path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace dyno
