#include "hardware/apple.h"

#include <map>

#include "base/error.h"
#include "base/os/child_process.h"
#include "base/text.h"

namespace dyno {
namespace {

// Collects the lines of a program's output that start with a name and end with a number. It gives
// none if the program fails.
std::map<std::string, int64_t> numbers_from(const std::vector<std::string>& words) {
  constexpr double kSeconds = 5;
  std::map<std::string, int64_t> numbers;
  try {
    const Deadline deadline(kSeconds);
    ChildProcess process({words});
    while (const auto line = process.read_line(deadline)) {
      const std::string_view text = trim(*line);
      if (const auto number = parse_integer(text.substr(text.rfind(' ') + 1))) {
        numbers.emplace(text.substr(0, text.find(' ')), *number);
      }
    }
  } catch (const Error&) {
    return {};
  }
  return numbers;
}

}  // namespace

std::string apple_gpu_name(const std::string& chip) {
  const int64_t cores =
      numbers_from({"ioreg", "-r", "-c", "AGXAccelerator", "-d", "1"})[R"("gpu-core-count")"];
  return cores > 0 ? fmt::format("{} {}-core", chip, cores) : chip;
}

// A Mac that also has a High Power Mode lists "powermode", in which 1 is the low one.
bool is_in_low_power_mode() {
  std::map<std::string, int64_t> settings = numbers_from({"pmset", "-g"});
  return settings["lowpowermode"] == 1 || settings["powermode"] == 1;
}

}  // namespace dyno
