#pragma once

#include <string>
#include <vector>

namespace dyno {

struct Column {
  std::string title;
  std::string unit{};  // A second line under the title.
  bool numeric = false;
};

struct Table {
  std::vector<Column> columns;
  // A row with fewer cells lets its last one run on across the remaining columns.
  std::vector<std::vector<std::string>> rows;
  size_t key_columns = 1;  // They name a row, and are repeated if the table has to be cut in two.
};

// What is shown to people, before it takes the form of a terminal or of Markdown.
struct Page {
  std::string heading{};
  std::string subheading{};  // Only under a heading.
  Table table{};
  std::vector<std::string> notes{};  // Later lines of a note are quoted output.
};

struct TerminalStyle {
  int width = 0;  // No limit when 0.
  bool colour = false;
};

std::string render_terminal(const Page& page, const TerminalStyle& style);
std::string render_markdown(const Page& page);

}  // namespace dyno
