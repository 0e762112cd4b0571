#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

// Numbers as spreadsheets and people of any locale spell them.
namespace dyno {

enum class DecimalMark { kUnknown, kPoint, kComma };

// A number such as "7,286" whose decimal mark is unknown. It could be wrong by a factor of 1000.
class AmbiguousNumber : public Error {
 public:
  explicit AmbiguousNumber(std::string_view spelling);

  std::string number;
};

// Finds the decimal mark that some numbers have in common.
class DecimalMarkSurvey {
 public:
  // Notes the mark that a measurement, such as "119.92 ± 0.43" or "4,58 GiB", shows by itself.
  void add_measurement(std::string_view cell);
  // In a whole number, such as "2,048", a mark can only group thousands.
  void add_count(std::string_view cell);
  void add(DecimalMark mark);

  bool is_empty() const { return !has_point_ && !has_comma_; }
  // The mark is unknown if no number shows it, or if they disagree.
  DecimalMark mark() const;

 private:
  bool has_point_ = false;
  bool has_comma_ = false;
};

struct SpelledMeasurement {
  double mean = 0;
  std::optional<double> deviation{};
};

// Reads "MEAN" or "MEAN ± DEVIATION". `mark` decides only where the cell itself leaves a doubt.
// Throws AmbiguousNumber if it cannot.
std::optional<SpelledMeasurement> read_measurement(std::string_view cell, DecimalMark mark);

// Reads a whole number that is not negative: "1024", "1,024", "1'024" or "1024.0".
std::optional<int64_t> read_count(std::string_view cell);

}  // namespace dyno
