#include "commands/common/flag_values.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"
#include "model/gguf/lora_adapter.h"

namespace dyno {
namespace {

constexpr size_t kMaxListValues = 256;

}  // namespace

int parse_count(std::string_view flag, std::string_view text, int least, int most) {
  const std::optional<int64_t> value = parse_scaled_count(text);
  if (!value || *value > most || *value < least) {
    throw UsageError("{} takes whole numbers from {} to {}, not '{}'.", flag, least, most, text);
  }
  return static_cast<int>(*value);
}

double parse_seconds(std::string_view flag, std::string_view text, bool may_be_zero) {
  std::string_view rest = trim(text);
  const double seconds = take_number(rest).value_or(-1);
  if (!rest.empty() || seconds < 0 || seconds > 1e9 || (seconds == 0 && !may_be_zero)) {
    throw UsageError("{} takes a number of seconds{}, such as 20 or 0.5, not '{}'.", flag,
                     may_be_zero ? "" : " above zero", text);
  }
  return seconds;
}

double parse_amount(std::string_view flag, std::string_view text, std::string_view unit) {
  std::string_view rest = trim(text);
  const double amount = take_number(rest).value_or(0);
  if ((!rest.empty() && !equal_ignoring_case(trim(rest), unit)) || amount < 1e-3 || amount > 1e6) {
    throw UsageError("{} takes a number of {} from 0.001 to a million, not '{}'.", flag, unit,
                     text);
  }
  return amount;
}

double parse_percent(std::string_view flag, std::string_view text, bool may_be_zero) {
  std::string_view rest = trim(text);
  const double percent = take_number(rest).value_or(-1);
  if (rest.empty() && percent > 0 && percent < 1) {
    throw UsageError("{} {} could mean {:g}% or {:g}%. Write it with a % sign.", flag, text,
                     percent, 100 * percent);
  }
  if ((!rest.empty() && trim(rest) != "%") || percent < 0 || percent > 100 ||
      (percent == 0 && !may_be_zero)) {
    throw UsageError("{} takes a percentage up to 100, such as 3% or 0.5%, not '{}'.", flag, text);
  }
  return percent / 100;
}

Path parse_adapter(const std::optional<std::string>& text, const GgufModel& model) {
  if (!text) return {};
  if (!std::filesystem::is_regular_file(expand_home(*text))) {
    throw Error("the adapter '{}' is not a file. Give --lora the path of a GGUF adapter.", *text);
  }
  Path path = std::filesystem::absolute(expand_home(*text));
  const LoraAdapter checked(path, model);
  return path;
}

std::vector<int> parse_count_list(std::string_view flag, const std::vector<std::string>& texts,
                                  int least, int most) {
  std::vector<int> values;
  const std::string all = join(texts, ",");
  for (const std::string_view item : split(all, ',')) {
    const size_t dash = item.find('-', 1);
    const int first = parse_count(flag, item.substr(0, dash), least, most);
    const std::string_view rest = dash == std::string_view::npos ? item : item.substr(dash + 1);
    const size_t sign = rest.find_first_of("+*");
    const int last = parse_count(flag, rest.substr(0, sign), least, most);
    const bool multiplies = sign != std::string_view::npos && rest[sign] == '*';
    const int step = sign == std::string_view::npos
                         ? 1
                         : parse_count(flag, rest.substr(sign + 1), 1, kMaxTokens);
    if (last < first || (multiplies && (step == 1 || first == 0))) {
      throw UsageError("the range '{}' of {} never reaches its end. Try a form such as 128-512*2.",
                       item, flag);
    }
    for (int64_t value = first; value <= last; value = multiplies ? value * step : value + step) {
      if (std::find(values.begin(), values.end(), value) == values.end()) {
        values.push_back(static_cast<int>(value));
      }
      if (values.size() > kMaxListValues) {
        throw UsageError("{} has more than {} values. Give the range a step, as in 128-4096*2.",
                         flag, kMaxListValues);
      }
    }
  }
  return values;
}

void refuse_flags(std::string_view command, std::initializer_list<GivenFlag> flags) {
  for (const GivenFlag& flag : flags) {
    if (flag.is_given) throw UsageError("{} has no use for {}. Leave it out.", command, flag.name);
  }
}

}  // namespace dyno
