#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"
#include "render/table.h"

namespace dyno {
namespace {

constexpr size_t kGap = 2;

std::string one_line(std::string_view text) {
  std::string line = printable(text);
  std::replace(line.begin(), line.end(), '\n', ' ');
  return line;
}

std::vector<size_t> column_widths(const Table& table) {
  std::vector<size_t> widths;
  widths.reserve(table.columns.size());
  for (const Column& column : table.columns) {
    widths.push_back(std::max(display_width(column.title), display_width(column.unit)));
  }
  for (const auto& row : table.rows) {
    const size_t measured = row.size() == widths.size() ? row.size() : row.size() - 1;
    for (size_t index = 0; index < measured; ++index) {
      widths[index] = std::max(widths[index], display_width(one_line(row[index])));
    }
  }
  return widths;
}

std::string render_row(const Table& table, const std::vector<size_t>& widths,
                       const std::vector<size_t>& shown, const std::vector<std::string>& cells) {
  std::string line;
  for (const size_t index : shown) {
    if (index >= cells.size()) break;
    const std::string text = one_line(cells[index]);
    const std::string padding(widths[index] - std::min(widths[index], display_width(text)), ' ');
    line += table.columns[index].numeric ? padding + text : text + padding;
    line.append(kGap, ' ');
  }
  return line.erase(line.find_last_not_of(' ') + 1);
}

std::string render_columns(const Table& table, const std::vector<size_t>& widths,
                           const std::vector<size_t>& shown, bool colour) {
  std::vector<std::string> titles;
  std::vector<std::string> units;
  for (const Column& column : table.columns) {
    titles.push_back(column.title);
    units.push_back(column.unit);
  }
  std::string text;
  for (const auto& [cells, code] : {std::pair{titles, "\033[1m"}, {units, "\033[2m"}}) {
    const std::string line = render_row(table, widths, shown, cells);
    if (!line.empty()) text += (colour ? code + line + "\033[0m" : line) + "\n";
  }
  for (const auto& row : table.rows) {
    const bool nothing_left = row.size() < widths.size() && shown.size() > table.key_columns &&
                              row.size() <= shown[table.key_columns];
    if (!nothing_left) text += render_row(table, widths, shown, row) + "\n";
  }
  return text;
}

// A table that is too wide continues below, because wrapped rows would be unreadable.
std::string render_table(const Table& table, const TerminalStyle& style) {
  const std::vector<size_t> widths = column_widths(table);
  std::vector<std::string> parts;
  for (size_t next = table.key_columns; next < widths.size();) {
    std::vector<size_t> shown;
    size_t used = 0;
    const auto show = [&](size_t index) {
      shown.push_back(index);
      used += widths[index] + kGap;
    };
    for (size_t index = 0; index < table.key_columns; ++index) show(index);
    do {
      show(next++);
    } while (next < widths.size() &&
             (style.width <= 0 || used + widths[next] <= static_cast<size_t>(style.width)));
    parts.push_back(render_columns(table, widths, shown, style.colour));
  }
  return join(parts, "\n");
}

}  // namespace

std::string render_terminal(const Page& page, const TerminalStyle& style) {
  std::vector<std::string> parts;
  if (!page.heading.empty()) parts.push_back(one_line(page.heading) + "\n");
  if (!page.subheading.empty()) parts.back() += one_line(page.subheading) + "\n";
  if (!page.table.rows.empty()) parts.push_back(render_table(page.table, style));
  std::string notes;
  for (const std::string& note : page.notes) {
    const std::string clean = printable(note);
    const std::vector<std::string_view> lines = split(clean, '\n');
    notes += join({lines.begin(), lines.end()}, "\n    ") + "\n";
  }
  if (!notes.empty()) parts.push_back(notes);
  return join(parts, "\n");
}

}  // namespace dyno
