#include "formats/bench_tables.h"

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "formats/plain_text.h"

namespace dyno {
namespace {

constexpr std::string_view kInsert = "INSERT INTO ";
// A header's names are copied into every row, so its length is limited. Real ones are far shorter.
constexpr size_t kLongestHeaderBytes = 4096;

std::vector<std::string> csv_cells(std::string_view line, char delimiter) {
  std::vector<std::string> cells(1);
  bool is_quoted = false;
  for (size_t index = 0; index < line.size(); ++index) {
    const char letter = line[index];
    if (letter == '"' && is_quoted && line.substr(index + 1).starts_with('"')) {
      cells.back() += line[++index];
    } else if (letter == '"' && (is_quoted || trim(cells.back()).empty())) {
      is_quoted = !is_quoted;
    } else if (letter == delimiter && !is_quoted) {
      cells.emplace_back();
    } else {
      cells.back() += letter;
    }
  }
  if (is_quoted) cells.clear();  // The line was cut off.
  return cells;
}

// Drops the emphasis that people add to a cell, and the escapes that editors add.
std::string plain_cell(std::string_view cell) {
  std::string plain(trim(cell));
  if (plain.find_first_of("*`<\\_") == std::string::npos) return plain;
  for (const std::string_view markup : {"**", "`", "<br>", "<br/>", "<b>", "</b>"}) {
    plain = replace_all(plain, markup, "");
  }
  plain = replace_all(plain, "\\_", "_");
  std::string_view inner = trim(plain);
  while (inner.size() > 2 && inner.front() == inner.back() &&
         (inner.front() == '*' || inner.front() == '_')) {
    inner = inner.substr(1, inner.size() - 2);
  }
  return std::string(inner);
}

// Drops what makes a line an item of a list, a line of a diff or a comment.
std::string_view without_line_marker(std::string_view line) {
  line = trim(line);
  for (const std::string_view marker : {"- ", "* ", "+ ", "# ", "// "}) {
    if (line.starts_with(marker)) return trim(line.substr(marker.size()));
  }
  return line;
}

std::vector<std::string> markdown_cells(std::string_view line) {
  std::vector<std::string> cells;
  for (std::string_view cell : split(without_line_marker(line), '|')) {
    if (cell.ends_with('\\')) cell.remove_suffix(1);  // The bar after it was escaped.
    cells.push_back(plain_cell(cell));
  }
  return cells;
}

bool may_head_speeds(std::string_view line) {
  return line.size() <= kLongestHeaderBytes &&
         mentions_any(to_lower(line), "/s|avg_ts|speed_|t_s_mean");
}

}  // namespace

std::vector<std::string> TableHeader::cells_of(std::string_view line) const {
  if (!is_markdown()) return csv_cells(line, delimiter_);
  std::vector<std::string> cells = markdown_cells(line);
  // Markdown lets each row have outer bars or lack them. A row with only the left one is cut off.
  if (cells.size() == names_.size() && !cells.front().empty() && !cells.back().empty()) {
    return cells;
  }
  const bool is_framed = cells.size() > 2 && cells.front().empty() && cells.back().empty();
  // Text outside the outer bars is a chat user's name or a remark.
  const bool header_has_remark =
      has_left_bar_ && !has_right_bar_ && cells.size() == names_.size() + 1;
  if ((has_right_bar_ || is_framed) && !header_has_remark) cells.pop_back();
  if ((has_left_bar_ || is_framed) && !cells.empty()) cells.erase(cells.begin());
  return cells;
}

// Finds out whether the table has outer bars. Text before the first bar is taken for a chat user's
// name or the like, unless it is a known heading.
void TableHeader::find_frame(std::string_view line) {
  const std::vector<std::string> cells = markdown_cells(line);
  const std::string first = to_lower(cells.front());
  has_right_bar_ = cells.back().empty();
  has_left_bar_ = first.empty() || (has_right_bar_ && first != "model" && first != "test" &&
                                    first != "gpu" && first != "pp");
}

std::optional<TableHeader> TableHeader::read(std::string_view line, TableTest is_wanted) {
  if (!may_head_speeds(line)) return std::nullopt;
  for (const char delimiter : {'|', '\t', ';', ','}) {
    TableHeader header;
    header.delimiter_ = delimiter;
    if (header.is_markdown()) header.find_frame(line);
    header.headings_ = header.cells_of(line);
    for (const std::string& cell : header.headings_) header.names_.push_back(column_name(cell));
    if (!header.names_.empty() && header.names_[0].ends_with(": model")) {
      header.names_[0] = column_name("model");
    }
    if (is_wanted(header.names_)) return header;
  }
  return std::nullopt;
}

bool TableHeader::has(const char* name) const {
  return std::find(names_.begin(), names_.end(), name) != names_.end();
}

bool TableHeader::resembles_row(std::string_view line) const {
  if (line.find_first_of("0123456789") == std::string_view::npos) return false;
  // A spreadsheet's last line is often a sum.
  for (const std::string& cell : cells_of(line)) {
    const std::string word = to_lower(trim(cell));
    if (word == "total" || word == "sum" || word == "average") return false;
    if (!word.empty()) break;
  }
  if (without_line_marker(line).starts_with(is_markdown() ? '|' : '"') &&
      line.find(delimiter_) != std::string_view::npos) {
    return true;
  }
  // A driver's banner has bars too, but fewer cells.
  return is_markdown() ? cells_of(line).size() == names_.size() && !line.starts_with("ggml_")
                       : std::count(line.begin(), line.end(), delimiter_) >=
                                 std::max<int64_t>(3, std::ssize(names_) / 2) ||
                             cells_of(line).size() == names_.size();
}

bool TableHeader::is_meant_as_row(std::string_view line, bool follows_table) const {
  const std::vector<std::string> cells = cells_of(line);
  if (std::any_of(cells.begin(), cells.end(),
                  [](const std::string& cell) { return TestLabel::read(cell).has_value(); })) {
    return true;
  }
  // A line break inside a quoted cell leaves most of a row on a line of its own.
  constexpr int kMoreDelimitersThanProse = 12;
  if (!is_markdown()) {
    return follows_table ||
           std::count(line.begin(), line.end(), delimiter_) >= kMoreDelimitersThanProse;
  }
  if (!follows_table) return false;
  // An editor that aligns a table turns a log line inside it into a row with one cell.
  const auto filled = std::count_if(cells.begin(), cells.end(), std::not_fn(&std::string::empty));
  return !(filled == 1 && cells.size() == names_.size()) &&
         (!has_left_bar_ || without_line_marker(line).starts_with('|'));
}

std::optional<BenchColumns> TableHeader::read_row(std::string_view line) const {
  std::vector<std::string> cells = cells_of(line);
  // llama-bench does not escape the bars in the regular expression of a tensor override.
  const auto pattern = static_cast<size_t>(
      std::find(names_.begin(), names_.end(), "tensor_buft_overrides") - names_.begin());
  if (is_markdown() && pattern < names_.size() && cells.size() > names_.size()) {
    const auto first = cells.begin() + static_cast<int64_t>(pattern);
    const auto end = first + 1 + (std::ssize(cells) - std::ssize(names_));
    *first = join({first, end}, "|");
    cells.erase(first + 1, end);
  }
  while (cells.size() > names_.size() && trim(cells.back()).empty()) cells.pop_back();
  if (cells.size() != names_.size()) return std::nullopt;
  BenchColumns columns;
  for (size_t index = 0; index < cells.size(); ++index) {
    columns[names_[index]] = std::move(cells[index]);
  }
  return columns;
}

DecimalMark TableHeader::decimal_mark_in(std::string_view body) const {
  TableMarkSurvey survey;
  while (!body.empty()) {
    const std::string_view line = take_line(body);
    if (!mentions(line, {&delimiter_, 1}) && !may_head_speeds(line)) continue;
    if (heads_a_table(line)) break;
    const std::optional<BenchColumns> row = resembles_row(line) ? read_row(line) : std::nullopt;
    if (!row) continue;
    survey.add(*row);
    // Where commas separate the cells, a point in a speed is a decimal one.
    if (delimiter_ == ',' && mentions(cell_of(*row, "avg_ts"), ".")) {
      survey.add_hint(DecimalMark::kPoint);
    }
  }
  return survey.mark();
}

std::vector<BenchTable> tables_in(std::string_view text, TableTest is_wanted) {
  std::vector<BenchTable> tables;
  bool is_in_table = false;
  bool follows_table = false;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    if (trim(line).empty() || is_table_rule(line)) continue;
    if (std::optional<TableHeader> header = TableHeader::read(line, is_wanted)) {
      const DecimalMark mark = header->decimal_mark_in(text);
      tables.push_back({std::move(*header), mark});
      is_in_table = follows_table = true;
    } else if (is_in_table) {
      const TableHeader& above = tables.back().header;
      const bool is_above_rule = is_table_rule(text.substr(0, text.find('\n')));
      const bool is_row =
          above.resembles_row(line) && above.is_meant_as_row(line, follows_table && !is_above_rule);
      is_in_table = !heads_a_table(line) && (is_row || !is_above_rule);
      follows_table = is_in_table && is_row;
      if (follows_table) tables.back().lines.push_back(line);
    }
  }
  return tables;
}

std::optional<BenchColumns> read_headerless_row(std::string_view line) {
  const std::vector<std::string_view> cells = split(line, '|');
  constexpr const char* kFirstNames[] = {"model_type", "size", "params", "backends"};
  if (cells.size() < std::size(kFirstNames) + 4 || !trim(cells[2]).ends_with("iB")) {
    return std::nullopt;
  }
  BenchColumns columns{{"test", plain_cell(cells[cells.size() - 3])},
                       {"avg_ts", plain_cell(cells[cells.size() - 2])}};
  if (!TestLabel::read(columns.at("test"))) return std::nullopt;
  for (size_t place = 1; place + 3 < cells.size(); ++place) {
    columns[place <= std::size(kFirstNames) ? kFirstNames[place - 1]
                                            : "column_" + std::to_string(place)] =
        plain_cell(cells[place]);
  }
  return columns;
}

bool heads_a_table(std::string_view line) {
  return TableHeader::read(line,
                           [](const std::vector<std::string>& names) {
                             return names.size() > 1 &&
                                    std::any_of(
                                        names.begin(), names.end(), [](const std::string& name) {
                                          return name == "test" || name == "test_name" ||
                                                 name == "avg_ts" || name == "pp" || name == "tg";
                                        });
                           })
      .has_value();
}

bool is_table_rule(std::string_view line) {
  return line.find('|') != std::string_view::npos && line.find('-') != std::string_view::npos &&
         line.find_first_not_of("|-:+*#/`\\ \t") == std::string_view::npos;
}

bool is_sql_insert(std::string_view line) {
  return line.find(kInsert) != std::string_view::npos &&
         line.find("build_commit") != std::string_view::npos;
}

// llama-bench does not escape apostrophes, so values end only at the whole separator.
std::optional<BenchColumns> read_sql_insert(std::string_view line) {
  constexpr std::string_view kValues = ") VALUES ('";
  constexpr std::string_view kSeparator = "', '";
  const size_t names = line.find('(', line.find(kInsert));
  const size_t values = line.find(kValues, names);
  const size_t end = line.rfind("')");
  if (values == std::string_view::npos || end == std::string_view::npos ||
      end < values + kValues.size()) {
    return std::nullopt;
  }
  const std::string all =
      std::string(line.substr(values + kValues.size(), end - values - kValues.size()))
          .append(kSeparator);
  BenchColumns columns;
  size_t start = 0;
  for (const std::string_view name : split(line.substr(names + 1, values - names - 1), ',')) {
    const size_t stop = all.find(kSeparator, start);
    if (stop == std::string::npos) return std::nullopt;
    columns[column_name(name)] = all.substr(start, stop - start);
    start = stop + kSeparator.size();
  }
  return start == all.size() ? std::optional(columns) : std::nullopt;
}

}  // namespace dyno
