#pragma once

#include <string_view>

#include "formats/spelled_numbers.h"
#include "results/result.h"

// The columns of benchmarks' tables: their names, and what their cells hold.
namespace dyno {

// The text of each cell in a row, by the name that llama-bench's JSON has for its column.
using BenchColumns = std::map<std::string, std::string>;

// Returns the name that llama-bench's JSON has for a column, given any of its headings.
std::string column_name(std::string_view heading);

// Returns the text of a cell. It is empty if the row has no such column.
std::string_view cell_of(const BenchColumns& row, const std::string& name);

// Returns an integer if the cell holds one, and otherwise its text.
Property setting_value(std::string_view name, std::string_view cell,
                       DecimalMark mark = DecimalMark::kUnknown);

// Finds the decimal mark of a table's speeds. The speeds themselves decide if they can, because a
// spreadsheet localizes numbers and leaves text such as "3.56 GiB" as it is.
class TableMarkSurvey {
 public:
  void add(const BenchColumns& row);
  // Adds evidence that is weaker than a speed's own.
  void add_hint(DecimalMark mark) { others_.add(mark); }
  DecimalMark mark() const { return (speeds_.is_empty() ? others_ : speeds_).mark(); }

 private:
  DecimalMarkSurvey speeds_;
  DecimalMarkSurvey others_;
};

// A test, as a table's `test` column or its counts describe it.
struct TestLabel {
  int64_t prompt = 0;
  int64_t generated = 0;
  int64_t depth = 0;

  // Reads "pp 512", "pp4096+tg128", "tg32 @ d4,096", or ik_llama.cpp's "tg64@pp512".
  static std::optional<TestLabel> read(std::string_view label);

  bool has_tokens() const { return prompt > 0 || generated > 0; }
  std::string name() const;
};

}  // namespace dyno
