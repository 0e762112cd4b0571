#pragma once

#include <optional>

#include "formats/bench_columns.h"

// The syntax of tables: Markdown, CSV with commas, semicolons or tabs, and SQL.
namespace dyno {

// Tells one tool's tables from others by the names of their columns.
using TableTest = bool (*)(const std::vector<std::string>& names);

class TableHeader {
 public:
  // Gives nothing unless the line heads a table of speeds that passes the test.
  static std::optional<TableHeader> read(std::string_view line, TableTest is_wanted);

  bool is_markdown() const { return delimiter_ == '|'; }
  bool has(const char* name) const;
  const std::vector<std::string>& names() const { return names_; }
  // Returns the headings as the file spells them, in the order of names().
  const std::vector<std::string>& headings() const { return headings_; }

  // Whether the line has the shape of a row of this table, whole or not.
  bool resembles_row(std::string_view line) const;
  // Tells such a line from a command or a remark with bars in it. `follows_table` says that the
  // line before it is part of the table.
  bool is_meant_as_row(std::string_view line, bool follows_table) const;
  // Gives nothing if the line has another number of cells.
  std::optional<BenchColumns> read_row(std::string_view line) const;

  // Finds the decimal mark of the rows at the start of `body`, up to the next table.
  DecimalMark decimal_mark_in(std::string_view body) const;

 private:
  std::vector<std::string> cells_of(std::string_view line) const;
  void find_frame(std::string_view line);

  char delimiter_ = '|';
  bool has_left_bar_ = false;
  bool has_right_bar_ = false;
  std::vector<std::string> names_;
  std::vector<std::string> headings_;
};

// One table in a text. Its rows run up to the next table's header.
struct BenchTable {
  TableHeader header;
  DecimalMark mark = DecimalMark::kUnknown;
  std::vector<std::string_view> lines{};  // Each line is meant as a row, but may be cut off.
};

std::vector<BenchTable> tables_in(std::string_view text, TableTest is_wanted);

// Reads a row of llama-bench's Markdown that was pasted without its header. Only the first four and
// last two columns are always the same, so those between are named by their position.
std::optional<BenchColumns> read_headerless_row(std::string_view line);

// Whether the line is the header of any tool's table of speeds.
bool heads_a_table(std::string_view line);

// Whether this is the line of dashes under a Markdown header.
bool is_table_rule(std::string_view line);

bool is_sql_insert(std::string_view line);
std::optional<BenchColumns> read_sql_insert(std::string_view line);

}  // namespace dyno
