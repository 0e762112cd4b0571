#include "render/table.h"

#include <algorithm>

namespace dyno {

void Table::remove_column(size_t index) {
  const auto offset = static_cast<std::ptrdiff_t>(index);
  for (std::vector<std::string>& row : rows) {
    // A cell that runs on stays, and starts in the next column.
    if (row.size() == columns.size() || index + 1 < row.size()) row.erase(row.begin() + offset);
  }
  columns.erase(columns.begin() + offset);
  if (index < key_columns) --key_columns;
}

void Table::remove_empty_columns() {
  const auto is_whole = [&](const std::vector<std::string>& row) {
    return row.size() == columns.size();
  };
  if (std::none_of(rows.begin(), rows.end(), is_whole)) return;
  for (size_t index = columns.size(); index-- > key_columns && columns.size() > key_columns + 1;) {
    const auto has_value = [&](const std::vector<std::string>& row) {
      return index + (is_whole(row) ? 0 : 1) < row.size() && !row[index].empty() &&
             row[index] != "-";
    };
    if (std::none_of(rows.begin(), rows.end(), has_value)) remove_column(index);
  }
}

}  // namespace dyno
