#pragma once

#include <string>
#include <vector>

namespace dyno {

struct Column {
  std::string title;
  std::string unit{};  // The unit is a second line under the title.
  bool numeric = false;
  bool is_expendable = false;  // A terminal leaves it out if that keeps the table in one piece.
};

struct Table {
  std::vector<Column> columns;
  // A row with fewer cells lets its last one run on across the remaining columns.
  std::vector<std::vector<std::string>> rows;
  size_t key_columns = 1;  // These columns name a row, and are repeated when a wide table is split.

  void remove_column(size_t index);
  // Removes each column, other than the keys, that holds nothing but blanks and dashes.
  void remove_empty_columns();
};

// A page is what people are shown, before it is rendered for a terminal, Markdown or HTML.
struct Page {
  std::string heading{};
  std::string subheading{};  // It is shown only under a heading.
  Table table{};
  std::vector<std::string> notes{};  // Later lines of a note are quoted output.
  bool is_lead = false;  // It holds what was asked for. If no page says so, the first does.
};

struct TerminalStyle {
  int width = 0;  // Zero means no limit.
  bool colour = false;
};

std::string render_terminal(const Page& page, const TerminalStyle& style);
std::string render_markdown(const Page& page);

}  // namespace dyno
