#include "base/text.h"
#include "render/table.h"

namespace dyno {
namespace {

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text)) {
    if (std::string_view("\\`*_[]<>|#&~$").find(letter) != std::string_view::npos) safe += '\\';
    safe += letter == '\n' ? ' ' : letter;
  }
  return safe;
}

}  // namespace

std::string render_markdown(const Page& page) {
  std::string text = page.heading.empty() ? "" : escaped(page.heading) + "\n\n";
  if (!page.subheading.empty()) text += escaped(page.subheading) + "\n\n";
  if (!page.table.rows.empty()) {
    std::string rule;
    for (const Column& column : page.table.columns) {
      text += "| " + escaped(trim(column.title + " " + column.unit)) + " ";
      rule += column.numeric ? "|--:" : "|---";
    }
    text += "|\n" + rule + "|\n";
    for (const auto& row : page.table.rows) {
      for (size_t index = 0; index < page.table.columns.size(); ++index) {
        text += "| " + (index < row.size() ? escaped(row[index]) : "") + " ";
      }
      text += "|\n";
    }
  }
  for (const std::string& note : page.notes) {
    const std::vector<std::string_view> lines = split(note, '\n');
    text += (text.empty() || text.ends_with("\n\n") ? "" : "\n") + escaped(lines[0]) +
            (lines.size() > 1 ? "\n\n" : "\n");
    // Indenting makes quoted output a code block, whatever characters it holds.
    for (size_t index = 1; index < lines.size(); ++index) {
      text += "    " + printable(lines[index]) + "\n";
    }
  }
  return text;
}

}  // namespace dyno
