#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "base/unicode.h"
#include "render/table.h"

namespace dyno {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kNarrowestText = 20;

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
                       const std::vector<size_t>& shown, const std::vector<std::string>& cells,
                       size_t width) {
  std::string line;
  for (const size_t index : shown) {
    if (index >= cells.size()) break;
    const std::string text = one_line(cells[index]);
    if (index + 1 == cells.size() && cells.size() < widths.size()) {
      // A cell that runs on is wrapped under its own start.
      const size_t start = display_width(line);
      const size_t room = width > start + kNarrowestText ? width - start : 0;
      return line + replace_all(wrap_at_words(text, room, 0), "\n", "\n" + std::string(start, ' '));
    }
    const std::string padding(widths[index] - std::min(widths[index], display_width(text)), ' ');
    line += table.columns[index].numeric ? padding + text : text + padding;
    line.append(kGap, ' ');
  }
  return line.erase(line.find_last_not_of(' ') + 1);
}

std::string render_columns(const Table& table, const std::vector<size_t>& widths,
                           const std::vector<size_t>& shown, const TerminalStyle& style) {
  std::vector<std::string> titles;
  std::vector<std::string> units;
  for (const Column& column : table.columns) {
    titles.push_back(column.title);
    units.push_back(column.unit);
  }
  std::string text;
  for (const auto& [cells, code] : {std::pair{titles, "\033[1m"}, {units, "\033[2m"}}) {
    const std::string line = render_row(table, widths, shown, cells, style.width);
    if (!line.empty()) text += (style.colour ? code + line + "\033[0m" : line) + "\n";
  }
  for (const auto& row : table.rows) {
    const bool nothing_left = row.size() < widths.size() && shown.size() > table.key_columns &&
                              row.size() <= shown[table.key_columns];
    if (!nothing_left) text += render_row(table, widths, shown, row, style.width) + "\n";
  }
  return text;
}

// Removes expendable columns from the right until the table fits, unless it never would.
Table fitted(const Table& table, size_t width) {
  const auto fits = [&](const Table& one) {
    const std::vector<size_t> widths = column_widths(one);
    return std::accumulate(widths.begin(), widths.end(), kGap * (widths.size() - 1)) <= width;
  };
  Table narrow = table;
  for (size_t index = table.columns.size(); width > 0 && index-- > 0 && !fits(narrow);) {
    if (table.columns[index].is_expendable) narrow.remove_column(index);
  }
  return fits(narrow) ? narrow : table;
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
    parts.push_back(render_columns(table, widths, shown, style));
  }
  return join(parts, "\n");
}

}  // namespace

std::string render_terminal(const Page& page, const TerminalStyle& style) {
  const auto wrapped = [&](std::string_view text) {
    return wrap_at_words(one_line(text), style.width);
  };
  std::vector<std::string> parts;
  if (!page.heading.empty()) parts.push_back(wrapped(page.heading) + "\n");
  if (!page.subheading.empty()) parts.back() += wrapped(page.subheading) + "\n";
  if (!page.table.rows.empty()) {
    parts.push_back(render_table(fitted(page.table, style.width), style));
  }
  std::string notes;
  for (const std::string& note : page.notes) {
    const size_t end = std::min(note.find('\n'), note.size());
    notes += wrapped(note.substr(0, end)) +
             replace_all(printable(note.substr(end)), "\n", "\n    ") + "\n";
  }
  if (!notes.empty()) parts.push_back(notes);
  return join(parts, "\n");
}

}  // namespace dyno
