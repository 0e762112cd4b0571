#include "results/vocabulary.h"

#include <array>

namespace dyno {
namespace {

constexpr std::array kStatusNames{"ok", "unavailable", "error", "timeout", "skipped"};

template <class Enum, size_t kCount>
std::string_view name_among(Enum value, const std::array<const char*, kCount>& names) {
  static_assert(kCount == static_cast<size_t>(Enum::kOther));
  return names.at(static_cast<size_t>(value));
}

}  // namespace

std::string_view status_name(Status status) {
  return kStatusNames.at(static_cast<size_t>(status));
}

Status parse_status(std::string_view name) {
  for (size_t index = 0; index < kStatusNames.size(); ++index) {
    if (kStatusNames[index] == name) return static_cast<Status>(index);
  }
  return Status::kError;
}

bool is_time(const OpenEnum<Unit>& unit) {
  return unit == Unit::kMilliseconds || unit == Unit::kMicroseconds;
}

std::string_view name_of(ResultKind kind) {
  return name_among(kind, std::array{"bench", "probe", "kernel", "tune", "predict", "profile",
                                     "eval", "traffic", "bisect"});
}

std::string_view name_of(Basis basis) {
  return name_among(basis, std::array{"measured", "calibrated", "estimated", "imported"});
}

std::string_view name_of(Unit unit) {
  return name_among(unit, std::array{"tok/s", "GB/s", "TOPS", "ms", "us", "bytes", "tokens", "%",
                                     "ppl", "nats", "req/s", "users", "J/token", "W"});
}

std::string_view name_of(RunCommand command) {
  return name_among(command, std::array{"bench", "bisect", "checkup", "compare", "import",
                                        "kernels", "predict", "probe", "sweep", "traffic", "tune"});
}

}  // namespace dyno
