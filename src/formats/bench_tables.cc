#include "formats/bench_tables.h"

#include <algorithm>

#include "base/text.h"

namespace dyno {
namespace {

constexpr std::string_view kInsert = "INSERT INTO ";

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

// Without the emphasis that people add to a figure.
std::string plain_cell(std::string_view cell) {
  return replace_all(replace_all(trim(cell), "**", ""), "`", "");
}

}  // namespace

std::vector<std::string> TableHeader::cells_of(std::string_view line) const {
  if (!is_markdown()) return csv_cells(line, delimiter_);
  std::vector<std::string> cells;
  for (const std::string_view cell : split(line, '|')) cells.push_back(plain_cell(cell));
  if (!is_framed_) return cells;
  // Outside the frame there may be a quotation mark, a chat's name or a remark.
  return cells.size() < 2 ? std::vector<std::string>()
                          : std::vector(cells.begin() + 1, cells.end() - 1);
}

std::optional<TableHeader> TableHeader::read(std::string_view line) {
  const std::string lower = to_lower(line);
  if (lower.find("/s") == std::string::npos && lower.find("avg_ts") == std::string::npos &&
      lower.find("speed_") == std::string::npos) {
    return std::nullopt;
  }
  for (const char delimiter : {'|', '\t', ';', ','}) {
    TableHeader header;
    header.delimiter_ = delimiter;
    header.is_framed_ = trim(line).ends_with('|');
    for (const std::string& cell : header.cells_of(line)) {
      header.names_.push_back(column_name(cell));
    }
    if (has_speed_columns(header.names_)) return header;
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
  if (trim(line).starts_with(is_markdown() ? '|' : '"') &&
      line.find(delimiter_) != std::string_view::npos) {
    return true;
  }
  // A driver's banner has bars too, but fewer cells.
  return is_markdown() ? cells_of(line).size() == names_.size() && !line.starts_with("ggml_")
                       : std::count(line.begin(), line.end(), delimiter_) >=
                                 std::max<int64_t>(3, std::ssize(names_) / 2) ||
                             cells_of(line).size() == names_.size();
}

std::optional<BenchColumns> TableHeader::read_row(std::string_view line) const {
  std::vector<std::string> cells = cells_of(line);
  // llama-bench does not escape the bars in a pattern of tensors.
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

std::optional<BenchColumns> read_headerless_row(std::string_view line) {
  const std::vector<std::string_view> cells = split(line, '|');
  constexpr const char* kFirstNames[] = {"model_type", "size", "params", "backends"};
  if (cells.size() < std::size(kFirstNames) + 4 || !trim(cells[2]).ends_with("iB")) {
    return std::nullopt;
  }
  BenchColumns columns{{"test", plain_cell(cells[cells.size() - 3])},
                       {"avg_ts", plain_cell(cells[cells.size() - 2])}};
  for (size_t place = 1; place + 3 < cells.size(); ++place) {
    columns[place <= std::size(kFirstNames) ? kFirstNames[place - 1]
                                            : "column_" + std::to_string(place)] =
        plain_cell(cells[place]);
  }
  return columns;
}

bool is_table_rule(std::string_view line) {
  return line.find('|') != std::string_view::npos && line.find('-') != std::string_view::npos &&
         line.find_first_not_of("|-:> \t") == std::string_view::npos;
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
