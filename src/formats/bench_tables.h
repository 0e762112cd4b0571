#pragma once

#include <optional>

#include "formats/bench_rows.h"

// The syntax of tables: Markdown, CSV with commas, semicolons or tabs, and SQL.
namespace dyno {

class TableHeader {
 public:
  // Nothing unless the line heads a table of speeds.
  static std::optional<TableHeader> read(std::string_view line);

  bool is_markdown() const { return delimiter_ == '|'; }
  bool has(const char* name) const;

  // Whether the line is meant as a row of this table, whole or not.
  bool resembles_row(std::string_view line) const;
  // Nothing if it has another number of cells.
  std::optional<BenchColumns> read_row(std::string_view line) const;

 private:
  std::vector<std::string> cells_of(std::string_view line) const;

  char delimiter_ = '|';
  bool is_framed_ = false;  // Bars stand outside the first and last cells too.
  std::vector<std::string> names_;
};

// A row of llama-bench's Markdown that was pasted without its header. Only its first four and last
// two columns are always the same; those between are named by their place.
std::optional<BenchColumns> read_headerless_row(std::string_view line);

// The line of dashes under a Markdown header.
bool is_table_rule(std::string_view line);

bool is_sql_insert(std::string_view line);
std::optional<BenchColumns> read_sql_insert(std::string_view line);

}  // namespace dyno
