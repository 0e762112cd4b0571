#include "formats/spelled_numbers.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/plain_text.h"

namespace dyno {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";
constexpr size_t kGroupDigits = 3;
// These group thousands wherever they stand, unlike a point or a comma.
constexpr std::string_view kGroupSeparators[] = {" ", "'", "\u2019", "_"};

size_t leading_digits(std::string_view text) {
  return std::min(text.size(), text.find_first_not_of(kDecimalDigits));
}

// A number as it was spelled, less any separator that cannot be a decimal mark.
struct Numeral {
  std::string digits;  // These still include any points and commas.
  std::string exponent;

  size_t count_of(char mark) const { return std::count(digits.begin(), digits.end(), mark); }

  // Only a lone mark after one to three digits, and before exactly three, leaves a doubt.
  bool is_ambiguous() const {
    const size_t place = digits.find_first_of(".,");
    return count_of('.') + count_of(',') == 1 && exponent.empty() && place > 0 &&
           place <= kGroupDigits && digits[0] != '0' && digits.size() - place - 1 == kGroupDigits;
  }

  DecimalMark own_mark() const {
    const size_t last = digits.find_last_of(".,");
    if (last == std::string::npos || is_ambiguous()) return DecimalMark::kUnknown;
    const bool is_decimal = count_of(digits[last]) == 1;
    return (digits[last] == '.') == is_decimal ? DecimalMark::kPoint : DecimalMark::kComma;
  }

  // Gives nothing if the groups have the wrong sizes. Indian numbers have groups of two as well.
  std::optional<double> value(DecimalMark mark) const {
    const char decimal = mark == DecimalMark::kComma ? ',' : '.';
    const std::string_view all = digits;
    const std::vector<std::string_view> groups =
        split(all.substr(0, all.find(decimal)), decimal == '.' ? ',' : '.');
    std::string plain;
    for (size_t index = 0; index < groups.size(); ++index) {
      const size_t min_size = index == 0 ? 1 : (index + 1 < groups.size() ? 2 : kGroupDigits);
      const size_t size = groups[index].size();
      if (groups.size() > 1 && (size < min_size || size > kGroupDigits)) return std::nullopt;
      plain += groups[index];
    }
    plain.append(".").append(text_after(all, {&decimal, 1})).append(exponent);
    std::string_view rest = plain;
    const std::optional<double> number = take_number(rest);
    return rest.empty() ? number : std::nullopt;
  }
};

// Returns the length of the separator that starts `text` if three digits follow it, and else 0.
size_t group_separator_length(std::string_view text) {
  for (const std::string_view separator : kGroupSeparators) {
    if (text.starts_with(separator) &&
        leading_digits(text.substr(separator.size())) == kGroupDigits) {
      return separator.size();
    }
  }
  return 0;
}

// Takes a number off the front of `text`. It has no digits if there is none.
Numeral take_numeral(std::string_view& text) {
  Numeral numeral;
  const auto take = [&](size_t length, std::string& into) {
    into += text.substr(0, length);
    text.remove_prefix(length);
  };
  take(leading_digits(text), numeral.digits);
  if (!numeral.digits.empty() && numeral.digits.size() <= kGroupDigits) {
    while (const size_t length = group_separator_length(text)) {
      text.remove_prefix(length);
      take(kGroupDigits, numeral.digits);
    }
  }
  while (text.find_first_of(".,") == 0 && leading_digits(text.substr(1)) > 0) {
    take(1 + leading_digits(text.substr(1)), numeral.digits);
  }
  if (text.size() > 1 && (text[0] == 'e' || text[0] == 'E')) {
    const size_t start = text[1] == '+' || text[1] == '-' ? 2 : 1;
    const size_t length = leading_digits(text.substr(start));
    if (length > 0) take(start + length, numeral.exponent);
  }
  return numeral;
}

struct MeasurementCell {
  Numeral mean;
  double scale = 1;
  Numeral deviation;
};

// Whatever stands between two numbers is taken for "±", which wrong encodings garble in many ways.
std::optional<MeasurementCell> split_measurement(std::string_view text) {
  text = trim(text);
  if (text.starts_with('~')) text.remove_prefix(1);
  MeasurementCell cell;
  cell.mean = take_numeral(text);
  if (cell.mean.digits.empty() || text.starts_with('.') || text.starts_with(',')) {
    return std::nullopt;
  }
  if (const std::string_view suffix = trim(text).substr(0, 1); suffix == "k" || suffix == "K") {
    cell.scale = 1000;
  }
  const size_t second = text.find_first_of(kDecimalDigits);
  if (second == std::string_view::npos) return cell;
  const std::string_view gap = trim(text.substr(0, second));
  if (gap.empty() || gap == "-" || gap == "/" || gap == "\u2013") return std::nullopt;
  text.remove_prefix(second);
  const Numeral deviation = take_numeral(text);
  const bool is_remark = (mentions(gap, "(") && !mentions(gap, "±")) || mentions(text, "%");
  if (!is_remark && cell.scale == 1) cell.deviation = deviation;
  return cell;
}

DecimalMark first_known(std::initializer_list<DecimalMark> marks) {
  for (const DecimalMark mark : marks) {
    if (mark != DecimalMark::kUnknown) return mark;
  }
  return DecimalMark::kUnknown;
}

}  // namespace

AmbiguousNumber::AmbiguousNumber(std::string_view spelling)
    : Error(
          "'{}' is ambiguous: no other number in its table shows whether the {} groups thousands "
          "or marks decimals. Write it as {} or as {}0.",
          spelling, mentions(spelling, ",") ? "comma" : "point",
          replace_all(replace_all(spelling, ",", ""), ".", ""), replace_all(spelling, ",", ".")),
      number(spelling) {}

void DecimalMarkSurvey::add_measurement(std::string_view cell) {
  if (const std::optional<MeasurementCell> parts = split_measurement(cell)) {
    add(parts->mean.own_mark());
    add(parts->deviation.own_mark());
  }
}

void DecimalMarkSurvey::add_count(std::string_view cell) {
  cell = trim(cell);
  const Numeral numeral = take_numeral(cell);
  if (numeral.is_ambiguous() && !numeral.digits.ends_with("000")) {
    return add(numeral.count_of(',') > 0 ? DecimalMark::kPoint : DecimalMark::kComma);
  }
  add(numeral.own_mark());
}

void DecimalMarkSurvey::add(DecimalMark mark) {
  has_point_ = has_point_ || mark == DecimalMark::kPoint;
  has_comma_ = has_comma_ || mark == DecimalMark::kComma;
}

DecimalMark DecimalMarkSurvey::mark() const {
  if (has_point_ == has_comma_) return DecimalMark::kUnknown;
  return has_point_ ? DecimalMark::kPoint : DecimalMark::kComma;
}

std::optional<SpelledMeasurement> read_measurement(std::string_view cell, DecimalMark mark) {
  const std::optional<MeasurementCell> parts = split_measurement(cell);
  if (!parts) return std::nullopt;
  const auto& [mean, scale, deviation] = *parts;
  // A spreadsheet of another locale turns 2413.341687 into 2.413.341.687, which is no speed.
  const size_t last_mark = mean.digits.find_last_of(".,");
  if (last_mark != std::string::npos && mean.count_of(mean.digits[last_mark]) > 1) {
    return std::nullopt;
  }
  mark = first_known({mean.own_mark(), deviation.own_mark(), mark});
  if (mark == DecimalMark::kUnknown && mean.is_ambiguous()) throw AmbiguousNumber(mean.digits);
  const std::optional<double> value = mean.value(mark);
  if (!value || !std::isfinite(*value * scale)) return std::nullopt;
  SpelledMeasurement measurement{*value * scale};
  mark = first_known({deviation.own_mark(), mark});
  if (mark != DecimalMark::kUnknown || !deviation.is_ambiguous()) {
    measurement.deviation = deviation.value(mark);
  }
  return measurement;
}

std::optional<int64_t> read_count(std::string_view cell) {
  constexpr double kLargestExactCount = 0x1p53;
  cell = trim(cell);
  const Numeral numeral = take_numeral(cell);
  if (!cell.empty() || !numeral.exponent.empty()) return std::nullopt;
  const DecimalMark if_grouped =
      numeral.count_of(',') > 0 ? DecimalMark::kPoint : DecimalMark::kComma;
  const double count = numeral.value(first_known({numeral.own_mark(), if_grouped})).value_or(-1);
  if (count < 0 || count > kLargestExactCount || count != std::floor(count)) return std::nullopt;
  return static_cast<int64_t>(count);
}

}  // namespace dyno
